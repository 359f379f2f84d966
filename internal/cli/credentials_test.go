package cli

import (
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
)

func TestATokenIsNeverSilentlyPassedOverForAnExportedCertificate(t *testing.T) {
	dir := pki.Dir(t.TempDir())
	authority, err := dir.Init(pki.AuthorityLife)
	if err == nil {
		_, err = issue(dir, authority, pki.Admin())
	}
	if err != nil {
		t.Fatal(err)
	}
	admin := dir.Files(certs.User, "admin")
	exported := map[string]string{"VARROA_TLS_CERT": admin.Cert, "VARROA_TLS_KEY": admin.Key}
	certFlags := []string{"--tls-cert", admin.Cert, "--tls-key", admin.Key}
	for name, c := range map[string]struct {
		env          map[string]string
		bearer       string
		flags        []string
		token, noted bool
	}{
		"a certificate alone":     {env: exported},
		"the token as a flag":     {env: exported, flags: []string{"--token-file", "token"}, token: true},
		"the certificate as flag": {bearer: "token", flags: certFlags},
		"both exported":           {env: exported, bearer: "token", noted: true},
		"both as flags":           {flags: append([]string{"--token-file", "token"}, certFlags...), noted: true},
	} {
		var stderr strings.Builder
		a := &app{notes: newNotes(&stderr), getenv: func(variable string) string {
			if variable == bearerVariable {
				return c.bearer
			}
			return c.env[variable]
		}}
		var cfg client.Config
		cmd, _, err := a.root().Find([]string{"whoami"})
		if err != nil || cmd.ParseFlags(c.flags) != nil || a.applyEnv(cmd) != nil || a.secure(&cfg) != nil {
			t.Fatalf("%s was refused", name)
		}
		a.notes.flush()
		presented, _ := cfg.TLS.GetClientCertificate(nil)
		if (cfg.Token != nil) != c.token || (presented.Leaf == nil) != c.token || (stderr.Len() > 0) != c.noted {
			t.Errorf("%s: token %t, certificate %t, and the remark %q", name, cfg.Token != nil, presented.Leaf != nil, &stderr)
		}
	}
}
