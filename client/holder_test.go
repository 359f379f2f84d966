package client

import (
	"strings"
	"testing"
)

func TestAHoldersDetailsComeFromItsEnvironment(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		env       map[string]string
		pod, link string
	}{
		"a plain host": {},
		"a pod":        {env: map[string]string{"KUBERNETES_SERVICE_HOST": "10.0.0.1"}, pod: "host"},
		"a named pod":  {env: map[string]string{"POD_NAME": "web-0", "POD_NAMESPACE": "shop"}, pod: "shop/web-0"},
		"Jenkins":      {env: map[string]string{"BUILD_URL": "https://ci.test/job/a%2Fb/7/"}, link: "https://ci.test/job/a%2Fb/7/"},
		"GitLab":       {env: map[string]string{"CI_JOB_URL": "https://git.test/a/-/jobs/7"}, link: "https://git.test/a/-/jobs/7"},
		"GitHub Actions": {
			env:  map[string]string{"GITHUB_SERVER_URL": "https://git.test", "GITHUB_REPOSITORY": "a/b", "GITHUB_RUN_ID": "7"},
			link: "https://git.test/a/b/actions/runs/7",
		},
		"a password in the URL": {env: map[string]string{"BUILD_URL": "https://ci:secret@ci.test/7"}, link: "https://ci.test/7"},
		"past the limits":       {env: map[string]string{"BUILD_URL": "https://ci.test/" + strings.Repeat("x", 500), "POD_NAME": "a\x1b[2J"}},
	} {
		got := holderIn(func(key string) string { return c.env[key] }, "host", 41)
		if want := (HolderDetails{Host: "host", PID: 41, Pod: c.pod, Link: c.link}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}
