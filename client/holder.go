package client

import (
	"cmp"
	"net/url"
	"os"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// HolderDetails tells people where a holder runs. Lists, wait messages and the history show it to those who may
// read the hold, together with the user that the recorder has verified. Each text is one line.
type HolderDetails struct {
	// Host and Pod have up to 253 bytes each.
	Host, Pod string
	PID       uint32
	// Link is the URL of the CI job, of up to 512 bytes.
	Link string
}

// LocalHolder returns the details that a client gives by itself. The pod is $POD_NAME, or in Kubernetes the host's
// name, after $POD_NAMESPACE if that is set. The link comes from the variables of Jenkins, GitHub Actions or GitLab.
// Whatever is past its limit is left out, so that it never fails an acquire.
func LocalHolder() HolderDetails {
	host, _ := os.Hostname() // then it is left out
	return holderIn(os.Getenv, host, os.Getpid())
}

func holderIn(env func(string) string, host string, pid int) HolderDetails {
	pod := env("POD_NAME")
	if env("KUBERNETES_SERVICE_HOST") != "" {
		pod = cmp.Or(pod, host)
	}
	if namespace := env("POD_NAMESPACE"); pod != "" && namespace != "" {
		pod = namespace + "/" + pod
	}
	fitting := func(text string, limit int) string {
		if limits.CheckLine("", text, limit) != nil {
			return ""
		}
		return text
	}
	return HolderDetails{
		Host: fitting(host, limits.Name), Pod: fitting(pod, limits.Name), PID: uint32(pid),
		Link: fitting(jobLink(env), limits.Link),
	}
}

func jobLink(env func(string) string) string {
	link := cmp.Or(env("BUILD_URL"), env("CI_JOB_URL"))
	server, repository, run := env("GITHUB_SERVER_URL"), env("GITHUB_REPOSITORY"), env("GITHUB_RUN_ID")
	if link == "" && server != "" && repository != "" && run != "" {
		link = server + "/" + repository + "/actions/runs/" + run
	}
	parsed, err := url.Parse(link)
	if err != nil {
		return ""
	}
	parsed.User = nil // others will read it
	return parsed.String()
}

func (h HolderDetails) message() *pb.HolderDetails {
	if h == (HolderDetails{}) {
		return nil
	}
	return &pb.HolderDetails{Host: h.Host, Pid: h.PID, Pod: h.Pod, Link: h.Link}
}
