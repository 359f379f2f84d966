package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/ops"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	"github.com/varroa-fleet/recorder/internal/web/webtest"
)

// doubtful is one request, as each surface puts it. MCP has no tool for freezes or for writing objects.
type doubtful struct {
	cli, rest, mcp string // arguments; METHOD PATH; the tool
	// body is that of the REST request, varroactl's stdin, and by default the tool's arguments.
	body, arguments string
	// code is empty for a request that is carried out with a warning.
	code, mentions string
	status         int // of varroactl
	// undo is a REST request that takes the change back, so that each surface meets the same state.
	undo, undoBody string
}

func manifestOf(kind, name, spec string) string {
	return `{"apiVersion":"varroa.dev/v1alpha1","kind":"` + kind + `","metadata":{"name":"` + name + `"},"spec":` + spec + `}`
}

func doubtfulRequests(f *webtest.Fleet) map[string]doubtful {
	const invalid = "INVALID_ARGUMENT"
	return map[string]doubtful{
		"a lock with no owner": {
			cli: "locks force-release db --run r --reason why", rest: "POST /locks/release", mcp: "release_fleet_lock",
			body: `{"lock":"db","run":"r","reason":"why"}`, code: invalid, mentions: "lacks an owner", status: 2,
		},
		"a force release of a held lock": {
			cli: "locks force-release search/index-swap --run rebuild-41 --reason why", rest: "POST /locks/release",
			mcp: "release_fleet_lock", body: `{"lock":"search/index-swap","run":"rebuild-41","reason":"why"}`,
			code: "NOT_RELEASING", mentions: "index-swap", status: 1,
		},
		"an unknown state": {
			cli: "runs list --state done", rest: "GET /runs?state=done", mcp: "list_runs", body: `{"state":"done"}`,
			code: invalid, mentions: "the choices are pending", status: 2,
		},
		"an unknown result": {
			cli: "runs list --result green", rest: "GET /runs?result=green", mcp: "list_runs", body: `{"result":"green"}`,
			code: invalid, mentions: "the choices are SUCCESS", status: 2,
		},
		"a cancel of a run that is over": {
			cli: "runs cancel " + f.Release, rest: "POST /runs/" + f.Release + "/cancel", body: `{}`,
			mcp: "cancel_run", arguments: `{"run":"` + f.Release + `"}`, code: "CONFLICT", mentions: "already ended SUCCESS", status: 1,
		},
		"a job with no tenant": {
			cli: "runs list release", rest: "GET /runs?job=release", mcp: "list_runs", body: `{"job":"release"}`,
			code: invalid, mentions: "give tenant too", status: 1,
		},
		"a job that is not exported": {
			cli: "runs build private --tenant payments --owner platform", rest: "POST /runs", mcp: "run_pipeline",
			body: `{"as":"payments","tenant":"platform","job":"private"}`, code: "CROSS_TENANT", mentions: "cross-tenant",
			status: 1,
		},
		"a binding that does not exist": {
			cli: "get varroarolebinding none", rest: "GET /rolebindings/none", mcp: "get_varroa_role_binding",
			body: `{"name":"none"}`, code: "NOT_FOUND", mentions: "none", status: 1,
		},
		"a freeze of a pattern": {
			cli: "locks freeze platform/staging-* --reason why", rest: "POST /locks/freeze",
			body: `{"lock":"platform/staging-*","reason":"why"}`, code: invalid, mentions: "list or a pattern", status: 2,
		},
		"a freeze with a misspelt owner": {
			cli: "locks freeze platfrom/a,b --exact --reason why", rest: "POST /locks/freeze",
			body: `{"lock":"platfrom/a,b","reason":"why","exact":true}`, mentions: "check the spelling",
			undo: "POST /locks/thaw", undoBody: `{"lock":"platfrom/a,b"}`,
		},
		"a binding of a missing role": {
			cli: "apply -f -", rest: "PUT /rolebindings/b", undo: "DELETE /rolebindings/b", mentions: "which was not found",
			body: manifestOf("VarroaRoleBinding", "b", `{"roleRef":"veiwer","subjects":[{"kind":"User","name":"u"}]}`),
		},
		"a role whose Jenkins role is not global": {
			cli: "apply -f -", rest: "PUT /roles/r", undo: "DELETE /roles/r", mentions: "which is not Global",
			body: manifestOf("VarroaRole", "r", `{"jenkinsRoleRef":"ledger-builder"}`),
		},
	}
}

func TestEverySurfaceRefusesAndWarnsAlike(t *testing.T) {
	t.Parallel()
	f := webtest.StartSecure(t)
	f.SeedLocks()
	admin := f.PKI.Admin()
	// These are the headers of the dashboard's fetch.
	dashboard := caller{client: admin.HTTP(), root: f.URL(0) + apiRoot}.
		with("Sec-Fetch-Site", "same-origin", "Origin", f.URL(0))
	rest := func(t *testing.T, request, body string) reply {
		method, path, _ := strings.Cut(request, " ")
		return dashboard.do(t, method, path, body)
	}
	assistants := []assistant{connect(t, f, "http", admin), connect(t, f, "stdio", admin)}

	for name, c := range doubtfulRequests(f) {
		t.Run(name, func(t *testing.T) {
			undo := func() {
				if c.undo != "" {
					rest(t, c.undo, c.undoBody).want(http.StatusOK)
				}
			}
			answer := rest(t, c.rest, c.body).has(c.mentions)
			undo()
			refused, warnings := decoded[Refusal](answer), decoded[ops.Warned](answer).Warnings
			if refused.Code != c.code || (len(warnings) > 0) != (c.code == "") {
				t.Fatalf("REST answered %s; want the code %q, or else a warning", answer.body, c.code)
			}

			status, stdout, stderr := varroactl(t, f, admin, c.cli, c.body)
			undo()
			want := "varroactl: " + refused.Code + ": " + refused.Message + "\n"
			switch c.status {
			case 2: // a usage error has no code
				want = "varroactl: " + refused.Message + "\n"
			case 0:
				want = "varroactl: warning: " + strings.Join(warnings, "\nvarroactl: warning: ") + "\n"
				var printed ops.Warned
				if err := json.Unmarshal(stdout, &printed); err != nil || !slices.Equal(printed.Warnings, warnings) {
					t.Errorf("varroactl printed %s, want the warnings %q: %v", stdout, warnings, err)
				}
			}
			if status != c.status || !strings.HasPrefix(stderr, want) {
				t.Errorf("varroactl exited with %d and %q, want %d and %q", status, stderr, c.status, want)
			}

			if c.mcp == "" {
				return
			}
			for _, a := range assistants {
				a.t = t
				if got, want := a.call(c.mcp, cmp.Or(c.arguments, c.body), true), refused.Code+": "+refused.Message; got != want {
					t.Errorf("MCP answered %q, want %q", got, want)
				}
			}
		})
	}
}

func varroactl(t *testing.T, f *webtest.Fleet, user cluster.Credentials, args, stdin string) (int, []byte, string) {
	t.Helper()
	common := []string{"--endpoints", strings.Join(f.Endpoints(), ","), "--request-timeout", "60", "-o", "json"}
	cmd := exec.Command(cluster.Binary(t, "varroactl"), slices.Concat(user.Flags(), common, strings.Fields(args))...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stdin, cmd.Stderr = cluster.Environ(), strings.NewReader(stdin), &stderr
	stdout, err := cmd.Output()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), stdout, stderr.String()
}
