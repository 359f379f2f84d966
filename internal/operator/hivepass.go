package operator

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/varroa-fleet/recorder/internal/operator/federation"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

var ownersAnnotation = map[pb.Kind]string{
	pb.Kind_KIND_JENKINS_ROLE:         federation.RolesAnnotation,
	pb.Kind_KIND_JENKINS_ROLE_BINDING: federation.BindingsAnnotation,
}

// hivePass reads and writes one hive for one plan.
type hivePass struct {
	*operator
	hive *hive
	live map[key]*unstructured.Unstructured
}

func (p *hivePass) read(ctx context.Context, core snapshot) (state federation.Hive, err error) {
	if p.hive.unusable != nil {
		return state, p.hive.unusable
	}
	if state.Roles, err = p.list(ctx, pb.Kind_KIND_JENKINS_ROLE); err != nil {
		return state, err
	}
	for k, role := range p.live {
		if it := core[k]; it != nil && it.live.GetUID() == role.GetUID() {
			return state, errors.New("its kubeconfig leads to the core cluster, which is not a hive")
		}
	}
	state.Bindings, err = p.list(ctx, pb.Kind_KIND_JENKINS_ROLE_BINDING)
	return state, err
}

func (p *hivePass) list(ctx context.Context, kind pb.Kind) (map[string]federation.Copy, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	list, err := p.hive.objects.Resource(resourceOf(kind)).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		err = errors.New("the hive lacks this CRD; install the CRDs of the chart there")
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", resourceOf(kind).Resource, steady(err))
	}
	p.hive.copies[kind] = p.hive.copies[kind].next(kind, list.Items)
	copies := make(map[string]federation.Copy, len(list.Items))
	for _, u := range list.Items {
		copies[u.GetName()], p.live[key{kind, u.GetName()}] = p.hive.copies[kind][versionOf(&u)], &u
	}
	return copies, nil
}

// parsedCopies is a hive's objects of one kind. Parsing is most of the work of a pass, and few of
// them change from one pass to the next.
type parsedCopies map[objectVersion]federation.Copy

type objectVersion struct {
	uid      types.UID
	resource string
}

func versionOf(u *unstructured.Unstructured) objectVersion {
	return objectVersion{u.GetUID(), u.GetResourceVersion()}
}

func (last parsedCopies) next(kind pb.Kind, list []unstructured.Unstructured) parsedCopies {
	next := make(parsedCopies, len(list))
	for _, u := range list {
		c, known := last[versionOf(&u)]
		if !known {
			c = federation.Copy{Object: &pb.Object{Name: u.GetName(), Labels: u.GetLabels()}, Owners: u.GetAnnotations()[ownersAnnotation[kind]]}
			if c.Owned() {
				parsed, _ := decode(&u) // a copy with no spec is overwritten
				c.Object.Spec = parsed.GetSpec()
			}
		}
		next[versionOf(&u)] = c
	}
	return next
}

// write gives up on the rest of the steps once the hive stops answering.
func (p *hivePass) write(ctx context.Context, steps []federation.Step) []error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	return each(steps, func(step federation.Step) error {
		err := p.take(ctx, step)
		if _, answered := errors.AsType[*apierrors.StatusError](err); err == nil || answered || errors.Is(err, errFinalizer) {
			return err
		}
		giveUp(steady(err))
		return context.Cause(ctx)
	})
}

var errFinalizer = errors.New("a finalizer keeps it")

// take changes only the very version that the plan saw, and so never an object that someone has
// since put in its place.
func (p *hivePass) take(ctx context.Context, step federation.Step) error {
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	name, objects := step.Copy.Object.Name, p.hive.objects.Resource(resourceOf(step.Kind))
	live := p.live[key{step.Kind, name}]
	if step.Verb == federation.Delete {
		var err error
		if live.GetDeletionTimestamp() == nil {
			p.metrics.wrote(step.Verb)
			seen := &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())}
			err = objects.Delete(ctx, name, metav1.DeleteOptions{Preconditions: seen})
		}
		if err == nil && len(live.GetFinalizers()) > 0 {
			return errFinalizer
		}
		return kube.IgnoreNotFound(err)
	}
	u, err := encode(step.Copy.Object, live)
	if err != nil {
		return err
	}
	u.SetLabels(labels.Merge(u.GetLabels(), step.Copy.Object.Labels))
	u.SetAnnotations(labels.Merge(u.GetAnnotations(), labels.Set{ownersAnnotation[step.Kind]: step.Copy.Owners}))
	p.metrics.wrote(step.Verb)
	// A hive with an older CRD must refuse a scope that it does not know, and not drop it.
	if step.Verb == federation.Create {
		_, err = objects.Create(ctx, u, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
	} else {
		_, err = objects.Update(ctx, u, metav1.UpdateOptions{FieldValidation: metav1.FieldValidationStrict})
	}
	return err
}
