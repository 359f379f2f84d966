package secure

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/testing/cluster"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// Only its maker may release a developer's hold, so the guard must choose the same credentials as the holder did.
func (f *fleet) testGuardCredentials(t *testing.T) {
	binding := &pb.VarroaRoleBindingSpec{RoleRef: "developer", Subjects: []*pb.Subject{{Kind: pb.SubjectKind_SUBJECT_KIND_GROUP, Name: "guarded"}}}
	_, err := holding(f.PKI.Admin()).client(t, f.Endpoints()...).Apply(patient(t),
		&pb.Object{Name: "guarded", Spec: &pb.Object_VarroaRoleBinding{VarroaRoleBinding: binding}})
	must(t, err)
	dir, ca := t.TempDir(), "--tls-ca="+f.PKI.CA()
	must(t, os.WriteFile(filepath.Join(dir, "token"), []byte(f.issuer.Token("in-file", "guarded")), 0o600))
	cert := f.PKI.User("certified", "guarded")
	exported := []string{"VARROA_TLS_CERT=" + cert.Cert, "VARROA_TLS_KEY=" + cert.Key}
	for name, c := range map[string]struct{ flags, env []string }{
		"certificate":            {cert.Flags(), nil},
		"token":                  {[]string{ca}, []string{"VARROA_TOKEN=" + f.issuer.Token("in-variable", "guarded")}},
		"token-over-certificate": {[]string{ca, "--token-file=token"}, exported},
		"certificate-over-token": {[]string{ca}, append(exported, "VARROA_TOKEN_FILE=token")},
	} {
		cmd := exec.CommandContext(patient(t), cluster.Binary(t, "varroactl"), slices.Concat(c.flags, []string{
			"--endpoints", strings.Join(f.Endpoints(), ","), "--request-timeout=1m", "--tenant=guarded",
			"locks", "run", name, "--ttl=1h", "--", "sh", "-c", "echo started; exec sleep 600",
		})...)
		var said strings.Builder
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(cluster.Environ(), c.env...), &said
		started, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		_, err = started.Read(make([]byte, 1))
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // until the guard has closed stderr
		if err != nil || !strings.Contains(said.String(), "released guarded/"+name) {
			t.Errorf("%s: %v; stderr:\n%s", name, err, &said)
		}
		f.For(t).ExpectLock("guarded", name)
	}
}
