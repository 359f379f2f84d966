package object

import (
	"cmp"
	"slices"
	"strings"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func checkTeam(spec *pb.TeamSpec) *FieldError {
	return cmp.Or(
		names("spec.namespaces", "namespace", spec.GetNamespaces()),
		at("spec.pipelines.profile", limits.CheckOptional("profile", spec.GetProfile(), limits.Name)),
		at("spec.pipelines.agentNamespace", limits.CheckOptional("namespace", spec.GetAgentNamespace(), limits.Name)),
		each("spec.pipelines.exports", spec.GetExports(), checkExport),
	)
}

func checkExport(export *pb.Export) *FieldError {
	hasJob, hasLocks := export.GetJob() != "", len(export.GetLocks()) > 0
	switch {
	case hasJob && hasLocks:
		return flawed("", "it has both job and locks; make them two exports")
	case !hasJob && !hasLocks:
		return flawed("", "it exports nothing; set either job or locks")
	case len(export.GetCallers()) == 0:
		return flawed(".callers", "name at least one tenant, or remove the export")
	}
	target := each(".locks", export.GetLocks(), checkLockGlob)
	if hasJob {
		target = checkPathGlob(".job", "job", export.GetJob())
	}
	return cmp.Or(target, names(".callers", "tenant", export.GetCallers()), each(".callers", export.GetCallers(), checkCaller))
}

func checkCaller(tenant string) *FieldError {
	if strings.Contains(tenant, "*") {
		return flawed("", "%q is taken as a tenant's exact name, not as a glob; list each tenant", tenant)
	}
	return nil
}

// checkPathGlob checks a glob that may have slashes, over the things that the message calls what.
func checkPathGlob(field, what, pattern string) *FieldError {
	if flaw := line(field, "glob", pattern, limits.Path); flaw != nil {
		return flaw
	}
	if slices.Contains(strings.Split(pattern, "/"), "") {
		return flawed(field, "the glob %q has a slash at an end, or two together, so it matches no %s", pattern, what)
	}
	return nil
}

func checkLockGlob(pattern string) *FieldError {
	if flaw := line("", "glob", pattern, limits.Path); flaw != nil {
		return flaw
	}
	if strings.Contains(pattern, "/") {
		return flawed("", "the glob %q has a slash, so it matches no lock; give the bare name, without the owner", pattern)
	}
	return nil
}

func checkPlacement(spec *pb.PlacementSpec) *FieldError {
	seen := make(map[string]bool)
	return cmp.Or(
		at("spec.cluster", limits.CheckOptional("cluster", spec.GetCluster(), limits.Name)),
		at("spec.namespace", limits.CheckOptional("namespace", spec.GetNamespace(), limits.Name)),
		at("spec.instance", limits.CheckOptional("instance", spec.GetInstance(), limits.Name)),
		each("spec.tenants", spec.GetTenants(), func(tenant *pb.TenantSlot) *FieldError {
			if seen[tenant.GetName()] {
				return flawed(".name", "the tenant %.253q is listed twice; a cell has one place for each tenant", tenant.GetName())
			}
			seen[tenant.GetName()] = true
			return checkSlot(tenant)
		}),
	)
}

func checkSlot(tenant *pb.TenantSlot) *FieldError {
	if flaw := line(".name", "tenant", tenant.GetName(), limits.Name); flaw != nil {
		return flaw
	}
	slots := max(tenant.GetSlots(), 1)
	if slots > limits.Slots {
		return flawed(".slots", "%d is too many; a tenant has 1 to %d slots", slots, limits.Slots)
	}
	if tenant.GetSlot() >= slots {
		return flawed(".slot", "%d must be below slots, which is %d; slots are numbered from 0", tenant.GetSlot(), slots)
	}
	return nil
}
