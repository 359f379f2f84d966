package manifest

import pb "github.com/varroa-fleet/recorder/rpc/recorderv1"

type teamSpec struct {
	Namespaces []string  `json:"namespaces,omitempty" yaml:"namespaces,omitempty"`
	Pipelines  pipelines `json:"pipelines,omitzero" yaml:"pipelines,omitempty"`
	Locks      lockRules `json:"locks,omitzero" yaml:"locks,omitempty"`
}

type pipelines struct {
	Profile        string   `json:"profile,omitempty" yaml:"profile,omitempty"`
	AgentNamespace string   `json:"agentNamespace,omitempty" yaml:"agentNamespace,omitempty"`
	Exports        []export `json:"exports,omitempty" yaml:"exports,omitempty"`
}

type export struct {
	Job     string   `json:"job,omitempty" yaml:"job,omitempty"`
	Locks   []string `json:"locks,omitempty" yaml:"locks,omitempty"`
	Callers []string `json:"callers" yaml:"callers"`
}

func (s *teamSpec) load(o *pb.Object) {
	team := o.GetTeam()
	s.Namespaces = team.GetNamespaces()
	s.Locks = loadLockRules(team.GetLocks())
	s.Pipelines = pipelines{Profile: team.GetProfile(), AgentNamespace: team.GetAgentNamespace()}
	for _, e := range team.GetExports() {
		s.Pipelines.Exports = append(s.Pipelines.Exports, export{Job: e.GetJob(), Locks: e.GetLocks(), Callers: e.GetCallers()})
	}
}

func (s *teamSpec) store(o *pb.Object) {
	team := &pb.TeamSpec{Namespaces: s.Namespaces, Profile: s.Pipelines.Profile, AgentNamespace: s.Pipelines.AgentNamespace}
	for _, e := range s.Pipelines.Exports {
		team.Exports = append(team.Exports, &pb.Export{Job: e.Job, Locks: e.Locks, Callers: e.Callers})
	}
	team.Locks = s.Locks.store()
	o.Spec = &pb.Object_Team{Team: team}
}
