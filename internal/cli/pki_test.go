package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func TestARenewedCertificateKeepsItsHostsAndGroups(t *testing.T) {
	dir := t.TempDir()
	for _, step := range []struct {
		line       string
		kind       pb.IdentityKind
		name, want string
	}{
		{"init --host recorder.example,10.0.0.1", certs.Node, "n1", "[recorder.example] [10.0.0.1] []"},
		{"issue node n1 --force --dir", certs.Node, "n1", "[recorder.example] [10.0.0.1] []"},
		{"issue node n1 --force --host 10.0.0.2 --dir", certs.Node, "n1", "[] [10.0.0.2] []"},
		{"issue node n4 --force --dir", certs.Node, "n4", "[localhost] [127.0.0.1 ::1] []"},
		{"issue user admin --force --dir", certs.User, "admin", "[] [] [varroa:admins]"},
		{"issue user admin --force --group staff --dir", certs.User, "admin", "[] [] [staff]"},
	} {
		var stderr strings.Builder
		a := &app{stdout: io.Discard, stderr: &stderr, getenv: func(string) string { return "" }}
		if a.execute(t.Context(), append(strings.Fields("pki "+step.line), dir)) != 0 {
			t.Fatalf("%s: %s", step.line, &stderr)
		}
		text, _ := certs.ReadText(pki.Dir(dir).Files(step.kind, step.name).Cert)
		chain, err := certs.ParseCertificates(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(chain[0].DNSNames, chain[0].IPAddresses, chain[0].Subject.Organization); got != step.want {
			t.Errorf("%s gave %s, want %s", step.line, got, step.want)
		}
	}
}
