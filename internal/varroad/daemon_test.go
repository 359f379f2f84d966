package varroad

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// No case here gets as far as opening a port.
func TestExitStatusAndMessage(t *testing.T) {
	const recorder = "recorder --id n1 --data-dir DIR/data "
	for _, c := range []struct {
		args, env string
		status    int
		says      string
	}{
		{"version", "", 0, "varroad "},
		{"recorder --help", "", 0, "--bootstrap-expect"},
		{"recordr", "", 2, "recorder"},
		{"recorder extra", "", 2, "extra"},
		{"recorder --nope", "", 2, "--nope"},
		{"recorder", "", 2, "--id is required"},
		{"recorder", "VARROA_ID=n1", 2, "--data-dir is required"},
		{recorder, "", 2, "only with --insecure"},
		{recorder, "VARROA_BOOTSTRAP_EXPECT=three", 2, "VARROA_BOOTSTRAP_EXPECT"},
		{recorder + "--listen 7400", "VARROA_INSECURE=true", 2, "host:port"},
		{recorder + "--log-level loud", "", 2, "debug, info, warn, error"},
		{recorder + "--log-store sqlite", "", 2, "bolt, wal"},
		{recorder + "--min-free-disk 1GB", "", 2, "GiB"},
		{recorder + "--max-waiters -1", "", 2, "--max-waiters"},
		{"restore", "", 2, "1 arg"},
		{"restore DIR/notes --data-dir DIR/data", "", 2, "--id is required"},
		{"restore DIR/notes --id n1", "", 2, "--data-dir is required"},
		{"restore DIR/notes --id n1 --data-dir DIR/data --min-token 9007199254740992", "", 2, "2^53"},
		{"restore DIR/absent --id n1 --data-dir DIR/data", "", 1, "no such file"},
		{"restore DIR --id n1 --data-dir DIR/data", "", 1, "not a regular file"},
		{"restore DIR/notes --id n1 --data-dir DIR/data", "", 1, "not a recorder backup"},
		{"recover", "", 2, "--data-dir is required"},
	} {
		t.Run(c.env+" "+c.args, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "VARROA_") {
					t.Setenv(name, "")
				}
			}
			if name, value, ok := strings.Cut(c.env, "="); ok {
				t.Setenv(name, value)
			}
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "notes"), []byte("some other file"), 0o600); err != nil {
				t.Fatal(err)
			}
			args := strings.Fields(c.args)
			for i := range args {
				args[i] = strings.Replace(args[i], "DIR", dir, 1)
			}
			var stdout, stderr bytes.Buffer
			status := Main(t.Context(), args, &stdout, &stderr)
			spoken, silent := stderr.String(), stdout.String()
			if c.status == 0 {
				spoken, silent = silent, spoken
			}
			if status != c.status || !strings.Contains(spoken, c.says) || silent != "" || strings.Contains(spoken, "--help' for usage") != (status == 2) {
				t.Errorf("status %d, want %d and %q\nstdout: %s\nstderr: %s", status, c.status, c.says, &stdout, &stderr)
			}
			if _, err := os.Stat(filepath.Join(dir, "data")); err == nil {
				t.Error("the data directory was created")
			}
		})
	}
}

func TestByteSize(t *testing.T) {
	for text, want := range map[string]byteSize{"0": 0, "512": 512, "512B": 512, "2Ki": 2048, "64MiB": 64 << 20, "1 GiB": 1 << 30, "3Ti": 3 << 40} {
		var got, again byteSize
		if err := got.Set(text); err != nil || got != want || again.Set(got.String()) != nil || again != want {
			t.Errorf("%q is %d (%v), and printed and read again %d; want %d", text, got, err, again, want)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1.5Gi", "1MB", "1KiKi", "8388608Ti", "9223372036854775808"} {
		if size := byteSize(0); size.Set(text) == nil {
			t.Errorf("%q was read as %d", text, size)
		}
	}
}

func TestLogFlags(t *testing.T) {
	level, format := "info", "text"
	if newChoice(&level, "info", "warn").Set("WARN") != nil || newChoice(&format, "text", "json").Set("json") != nil {
		t.Fatal("a valid choice was refused")
	}
	var out bytes.Buffer
	logger := (&logOptions{level, format}).logger(&out)
	logger.Info("hidden")
	logger.Warn("shown")
	if got := out.String(); strings.Contains(got, "hidden") || !strings.Contains(got, `"msg":"shown"`) {
		t.Errorf("the log is %s", got)
	}
}
