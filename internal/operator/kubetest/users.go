package kubetest

import (
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/varroa-fleet/recorder/internal/auth/certs"
	"github.com/varroa-fleet/recorder/internal/auth/pki"
	"github.com/varroa-fleet/recorder/internal/testing/cluster"
)

// As returns the credentials of a user, as a configuration and as the path of a kubeconfig that
// refers to no other file. A service account is the user system:serviceaccount:NAMESPACE:NAME.
// A certificate keeps the first 64 characters of the name.
func (s *Server) As(user string, groups ...string) (config *rest.Config, kubeconfig string) {
	s.t.Helper()
	cert, key := s.issue(pki.Request{Kind: certs.User, Name: user, Groups: groups})
	host := "https://" + s.address
	data, err := clientcmd.Write(api.Config{
		Clusters:       map[string]*api.Cluster{"test": {Server: host, CertificateAuthorityData: s.authority.Cert}},
		AuthInfos:      map[string]*api.AuthInfo{"test": {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*api.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return &rest.Config{
		Host: host, QPS: -1, Timeout: cluster.Patience,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.authority.Cert, CertData: cert, KeyData: key},
	}, s.write(cluster.Unique("kubeconfig"), data)
}

func (s *Server) write(name string, data []byte) (path string) {
	s.t.Helper()
	path = filepath.Join(s.dir, name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s *Server) issue(request pki.Request) (cert, key []byte) {
	s.t.Helper()
	pair, err := s.authority.Issue(request)
	if err != nil {
		s.t.Fatal(err)
	}
	return pair.Cert, pair.Key
}
