package operator

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/varroa-fleet/recorder/internal/pace"
)

// rememberPods is how long the recorder has to name an instance whose pod has come and gone.
const rememberPods = 10 * time.Minute

var (
	podsResource       = corev1.SchemeGroupVersion.WithResource("pods")
	namespacesResource = corev1.SchemeGroupVersion.WithResource("namespaces")
)

// podWatch knows the UIDs of a cluster's pods. It may lag, so it only says when to look.
type podWatch struct {
	// listed reports whether the first list has been noted.
	listed func() bool

	mu sync.Mutex
	// deleted has the zero time for a pod that exists.
	deleted map[string]time.Time
}

func watchPods(ctx context.Context, client metadata.Interface) *podWatch {
	w := &podWatch{deleted: map[string]time.Time{}}
	informer := metadatainformer.NewFilteredMetadataInformer(client, podsResource, metav1.NamespaceAll, 0, nil, nil).Informer()
	// These fail only on an informer that has been started.
	_ = informer.SetTransform(func(o any) (any, error) {
		if pod, ok := o.(*metav1.PartialObjectMetadata); ok {
			pod.Labels, pod.Annotations, pod.ManagedFields, pod.OwnerReferences = nil, nil, nil, nil
		}
		return o, nil
	})
	handler, _ := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(pod any) { w.note(nil, pod) },
		// After a gap in the watch, a pod's successor of the same name arrives as an update.
		UpdateFunc: w.note,
		DeleteFunc: func(pod any) {
			if missed, ok := pod.(toolscache.DeletedFinalStateUnknown); ok {
				pod = missed.Obj
			}
			w.note(pod, nil)
		},
	})
	w.listed = handler.HasSynced
	go informer.RunWithContext(ctx)
	go pace.Every(ctx, time.Minute, w.forget)
	return w
}

func (w *podWatch) note(before, after any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if pod, ok := before.(metav1.Object); ok {
		w.deleted[string(pod.GetUID())] = time.Now()
	}
	if pod, ok := after.(metav1.Object); ok {
		w.deleted[string(pod.GetUID())] = time.Time{}
	}
}

func (w *podWatch) forget() {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.deleted, func(_ string, at time.Time) bool { return !at.IsZero() && time.Since(at) > rememberPods })
}

func (w *podWatch) watched(uid string) (present, seen bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	at, seen := w.deleted[uid]
	return seen && at.IsZero(), seen
}
