package operator

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	// coreName is the core cluster's name in a Placement.
	coreName = "core"
	// A Secret with hiveLabel makes a hive of its name, which is reached by its kubeconfigKey.
	hiveLabel     = "varroa.dev/hive"
	kubeconfigKey = "kubeconfig"
)

// hive lasts until its Secret changes or goes.
type hive struct {
	name       string
	kubeconfig []byte
	// Either cluster or unusable is set.
	*cluster
	unusable error
	ctx      context.Context
	leave    context.CancelFunc
	result   atomic.Pointer[result]

	// Only the hive's pass uses these.
	retry  time.Duration
	warned map[string]time.Time
	copies map[pb.Kind]parsedCopies
}

// fleet is the core cluster and its hives.
type fleet struct {
	core    *cluster
	ctx     context.Context
	secrets kube.Reader
	logger  *slog.Logger

	mu      sync.Mutex
	current map[string]*hive
	misled  sync.Once
}

// hives returns the hives by name, as the Secrets now have them. It touches no network.
func (f *fleet) hives(ctx context.Context) (map[string]*hive, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var secrets corev1.SecretList
	if err := f.secrets.List(ctx, &secrets, kube.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	next := make(map[string]*hive, len(secrets.Items))
	for _, secret := range secrets.Items {
		switch name, kubeconfig := secret.Name, secret.Data[kubeconfigKey]; {
		case secret.Labels[hiveLabel] == "false":
		case name == coreName:
			f.misled.Do(func() { f.logger.Warn("passing over the Secret " + coreName + ", since no hive can have that name") })
		case f.current[name] != nil && bytes.Equal(f.current[name].kubeconfig, kubeconfig):
			next[name] = f.current[name]
		default:
			next[name] = f.join(name, kubeconfig)
		}
	}
	for name, h := range f.current {
		if next[name] != h {
			h.leave()
		}
		if next[name] == nil {
			f.logger.Info("a hive has left the fleet", "cluster", name)
		}
	}
	f.current = next
	return next, nil
}

func (f *fleet) join(name string, kubeconfig []byte) *hive {
	f.logger.Info("read the Secret of a hive", "cluster", name)
	h := &hive{name: name, kubeconfig: kubeconfig, copies: map[pb.Kind]parsedCopies{}}
	h.ctx, h.leave = context.WithCancel(f.ctx)
	config, err := parseKubeconfig(kubeconfig)
	if err == nil {
		h.cluster, err = newCluster(h.ctx, tuned(config))
	}
	if err != nil {
		h.unusable = fmt.Errorf("the kubeconfig in Secret %s: %w", name, err)
	}
	return h
}
