package mite_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/cell/mite/mitetest"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

func summarize(t *testing.T, w *mitetest.World, token string) (status int, body string) {
	t.Helper()
	header := http.Header{"Authorization": {"Bearer " + token}, "Varroa-Build": {w.Names("job=payments/deploy&number=1&started=1")}}
	return post(t, w, "/v1/summary", header, `{"text":"x"}`)
}

func post(t *testing.T, w *mitetest.World, path string, header http.Header, content string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, w.Mite.URL()+path, strings.NewReader(content))
	mitetest.Check(t, err)
	request.Header, request.Close = header, true
	response, err := http.DefaultClient.Do(request)
	mitetest.Check(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	mitetest.Check(t, err)
	return response.StatusCode, string(text)
}

func TestCommand(t *testing.T) {
	fleet := mitetest.StartFleetWith(t)

	t.Run("it writes a token once, and follows the file", func(t *testing.T) {
		w := fleet.World(t)
		file := filepath.Join(t.TempDir(), "new", "token")
		w.Mite.Config.TokenFile = file
		w.Mite.Exec(nil)
		first := w.Mite.Token()
		if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o640 || len(first) < 26 {
			t.Fatalf("the token %q is in %v, %v", first, info, err)
		}
		w.Mite.Stop()
		log := w.Mite.Exec(nil)
		accepts := func(token string, want bool) {
			t.Helper()
			if status, body := summarize(t, w, token); (status != http.StatusUnauthorized) != want {
				t.Errorf("the token %q got %d %s", token, status, body)
			}
		}
		accepts(first, true)
		for _, saved := range [][2]string{{"\ufeffnew\r\n\r\n", "new"}, {"\xff\xfel\x00e\x00\r\x00\n\x00", "le"}, {"\xfe\xff\x00b\x00e", "be"}, {"", "be"}, {"two words", "be"}} {
			mitetest.Check(t, os.WriteFile(file, []byte(saved[0]), 0o600))
			accepts(saved[1], true)
			accepts(first, false)
			accepts("", false)
		}
		if strings.Count(log(), "cannot read the token file") != 1 || strings.Contains(log(), first) {
			t.Errorf("the log is:\n%s", log())
		}
	})

	t.Run("a budget past the cap logs one warning", func(t *testing.T) {
		w := fleet.World(t)
		log := w.Mite.Exec([]string{"VARROA_CROSSTENANT_MITE_TIMEOUT_MS=20000"})
		cluster.Eventually(t, func() error {
			if status, body := summarize(t, w, w.Mite.Token()); status != http.StatusOK {
				return errors.New(body)
			}
			return nil
		})
		if strings.Count(log(), "VARROA_CROSSTENANT_") != 1 || !strings.Contains(log(), "at most 9000 ms") {
			t.Errorf("the log is:\n%s", log())
		}
	})

	t.Run("a driver's build cannot complete its own run", func(t *testing.T) {
		w, dir := fleet.World(t), t.TempDir()
		items := filepath.Join(dir, "items.yaml")
		mitetest.Check(t, os.WriteFile(items, []byte("- {name: "+w.Payments+"/deploy, exec: {command: [sleep, '600']}}"), 0o600))
		w.Mite.Exec(nil, "--driver", "exec", "--items", items, "--state-dir", filepath.Join(dir, "state"))
		run, err := w.Client(client.Config{Tenant: w.Payments}).Trigger(t.Context(), client.Trigger{Job: "deploy"})
		mitetest.Check(t, err)
		build := http.Header{"Authorization": {"Bearer " + w.Mite.Token()}, "Varroa-Run": {run.Id}}
		cluster.Eventually(t, func() error {
			if status, body := post(t, w, "/v1/lock", build, `{"requestId":"1","name":"a"}`); status != http.StatusOK {
				return errors.New(body)
			}
			return nil
		})
		status, body := post(t, w, "/v1/report", build, `{"state":"completed","result":"SUCCESS"}`)
		if status != http.StatusConflict || !strings.Contains(body, "is still building") {
			t.Errorf("got %d %s", status, body)
		}
		w.ExpectLock(w.Payments, "a", "held "+run.Id)
	})

	t.Run("an exec build's holds name its pod and its log", func(t *testing.T) {
		w, dir := fleet.World(t), t.TempDir()
		items := filepath.Join(dir, "items.yaml")
		job := fmt.Sprintf("- {name: %s/deploy, exec: {command: [%q, --endpoints, %q, locks, run, direct, --, sleep, '600']}}",
			w.Payments, cluster.Binary(t, "varroactl"), fleet.Endpoints()[0])
		mitetest.Check(t, os.WriteFile(items, []byte(job), 0o600))
		w.Mite.Exec([]string{"POD_NAME=cell-0", "POD_NAMESPACE=ci", "BUILD_URL=https://ci.example/started-the-mite"},
			"--driver", "exec", "--items", items, "--state-dir", filepath.Join(dir, "state"))
		run, err := w.Client(client.Config{Tenant: w.Payments}).Trigger(t.Context(), client.Trigger{Job: "deploy"})
		mitetest.Check(t, err)
		cluster.Eventually(t, func() error {
			if len(w.Locks(w.Payments, "direct")) == 0 {
				return errors.New("varroactl has not taken its lock")
			}
			return nil
		})
		build := http.Header{"Authorization": {"Bearer " + w.Mite.Token()}, "Varroa-Run": {run.Id}}
		if status, body := post(t, w, "/v1/lock", build, `{"requestId":"1","name":"by-mite"}`); status != http.StatusOK {
			t.Fatal(body)
		}
		log := "file://" + filepath.Join(dir, "state", "runs", run.Id, "log")
		for name, hasPID := range map[string]bool{"direct": true, "by-mite": false} {
			h := w.Locks(w.Payments, name)[0].Terms.GetHolder()
			if h.GetPod() != "ci/cell-0" || h.GetLink() != log || (h.GetPid() != 0) != hasPID {
				t.Errorf("the holder of %s is %v", name, h)
			}
		}
	})

	t.Run("mistakes are named", func(t *testing.T) {
		dir := t.TempDir()
		blank := filepath.Join(dir, "blank")
		mitetest.Check(t, os.WriteFile(blank, []byte("\n"), 0o600))
		for _, c := range []struct {
			variable string
			status   int
			want     string
		}{
			{"VARROA_CELL=", 2, "--cell is required"},
			{"VARROA_INSTANCE=", 2, "--instance is required"},
			{"VARROA_TOKEN_FILE=", 2, "--token-file is required"},
			{"VARROA_ENDPOINTS=", 2, "--endpoints is required"},
			{"VARROA_LISTEN=:0", 2, "not a loopback address"},
			{"VARROA_LISTEN=0.0.0.0:0", 2, "not a loopback address"},
			{"VARROA_LISTEN=7480", 2, "missing port"},
			{"VARROA_DRIVER=make", 2, "exec or jenkins"},
			{"VARROA_CROSSTENANT_MITE_TIMEOUT_MS=9s", 2, "VARROA_CROSSTENANT_MITE_TIMEOUT_MS"},
			{"VARROA_TOKEN_FILE=" + blank, 1, "must hold one word"},
			{"VARROA_LISTEN=" + fleet.Endpoints()[0], 1, "address already in use"},
		} {
			cmd := exec.CommandContext(t.Context(), cluster.Binary(t, "varroad"), "mite")
			cmd.Env = append(cluster.Environ(), "VARROA_CELL=a", "VARROA_INSTANCE=1", "VARROA_LISTEN=127.0.0.1:0",
				"VARROA_TOKEN_FILE="+filepath.Join(dir, "token"), "VARROA_ENDPOINTS="+fleet.Endpoints()[0], c.variable)
			if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != c.status || !strings.Contains(string(output), c.want) {
				t.Errorf("%s gave %v: %s", c.variable, cmd.ProcessState, output)
			}
		}
	})
}
