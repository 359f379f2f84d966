package operator

import (
	"errors"
	"fmt"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/varroa-fleet/recorder/internal/version"
)

// parseKubeconfig reads a hive's kubeconfig. Whoever can write a Secret must not thereby run a
// program in the operator's pod, or have it send its own token somewhere. An error may end up in a
// status, so it never quotes a credential.
func parseKubeconfig(data []byte) (*rest.Config, error) {
	if len(data) == 0 {
		return nil, fmt.Errorf("it is missing; put it under the key %s", kubeconfigKey)
	}
	file, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig; try it with kubectl")
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil {
		return nil, errors.New("its current-context names no context")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	switch {
	case cluster == nil || cluster.Server == "":
		return nil, errors.New("its current context names no server")
	case user == nil:
		return nil, errors.New("its current context names no user")
	case user.Exec != nil || user.AuthProvider != nil:
		return nil, errors.New("exec and auth-provider plugins are not allowed; use a token or a client certificate")
	case cluster.CertificateAuthority != "" || user.ClientCertificate != "" || user.ClientKey != "" || user.TokenFile != "":
		return nil, errors.New("it refers to a file, which is not allowed; embed it with kubectl config view --minify --flatten")
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// tuned turns off the client's rate limit of 5 calls a second. Each loop bounds its calls itself.
func tuned(config *rest.Config) *rest.Config {
	config.QPS, config.UserAgent = -1, "varroa-operator/"+version.String()
	return config
}
