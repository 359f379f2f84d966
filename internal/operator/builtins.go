package operator

import (
	"context"
	"errors"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// builtIns returns the roles that the recorder always has. Their objects in Kubernetes are only a
// picture of them, so an edit there reaches neither the recorder nor a hive.
var builtIns = sync.OnceValue(func() map[key]*pb.Object {
	roles := map[key]*pb.Object{}
	for _, o := range object.BuiltIns() {
		roles[keyOf(o)] = o
	}
	return roles
})

func (o *operator) restoreBuiltIns(ctx context.Context) error {
	items, err := o.store.snapshot(ctx)
	if err != nil {
		return err
	}
	var problems []error
	for k, role := range builtIns() {
		var live *unstructured.Unstructured
		if it := items[k]; it != nil {
			if sameSpec(it.object, role) {
				continue
			}
			live = it.live
		}
		switch err := o.restore(ctx, role, live); {
		case err == nil:
			o.logger.Info("wrote a built-in role", "role", k.String())
		case apierrors.IsAlreadyExists(err):
			// The cache is behind, and the event that it lacks brings another pass.
		default:
			problems = append(problems, fmt.Errorf("restore the built-in %s: %w", k, err))
		}
	}
	return errors.Join(problems...)
}

func (o *operator) restore(ctx context.Context, role *pb.Object, live *unstructured.Unstructured) error {
	u, err := encode(role, live)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	if roles := o.fleet.core.objects.Resource(resourceOf(object.KindOf(role))); live == nil {
		_, err = roles.Create(ctx, u, metav1.CreateOptions{})
	} else {
		_, err = roles.Update(ctx, u, metav1.UpdateOptions{})
	}
	return err
}
