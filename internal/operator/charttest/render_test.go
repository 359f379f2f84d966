//go:build kube

package charttest

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// TestMain runs the tests in deploy/, so that they name the chart's files as a user would.
func TestMain(m *testing.M) {
	if err := os.Chdir("../../../deploy"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a program's output, and fails the test unless it succeeds.
func run(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := try(program, args...)
	must(t, err)
	return output
}

func try(program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %q: %w\n%s%s", program, args, err, output, &stderr)
	}
	return string(output), err
}

// object is one rendered document.
type object struct {
	metav1.PartialObjectMetadata
	text string
}

// release is what the chart renders to.
type release struct {
	t       testing.TB
	text    string
	objects []object
}

// render installs as "varroa" in the namespace "varroa", unless the flags name another.
func render(t testing.TB, flags ...string) release {
	t.Helper()
	return parse(t, run(t, "helm", slices.Concat([]string{"template", "varroa", "chart", "--namespace", "varroa"}, flags)...))
}

func parse(t testing.TB, text string) release {
	t.Helper()
	r := release{t: t, text: text}
	for _, document := range regexp.MustCompile(`(?m)^---$`).Split(text, -1) {
		o := object{text: document}
		if must(t, yaml.Unmarshal([]byte(document), &o.PartialObjectMetadata)); o.Kind != "" {
			r.objects = append(r.objects, o)
		}
	}
	return r
}

// all decodes the objects of a kind.
func all[T any](r release, kind string) (found []T) {
	r.t.Helper()
	for _, o := range r.objects {
		if o.Kind == kind {
			var typed T
			must(r.t, yaml.Unmarshal([]byte(o.text), &typed))
			found = append(found, typed)
		}
	}
	return found
}

func one[T any](r release, kind, name string) (typed T) {
	r.t.Helper()
	i := slices.IndexFunc(r.objects, func(o object) bool { return o.Kind == kind && o.Name == name })
	if i < 0 {
		r.t.Fatalf("there is no %s named %s", kind, name)
	}
	must(r.t, yaml.Unmarshal([]byte(r.objects[i].text), &typed))
	return typed
}

// workload is any of the kinds that make pods.
type workload struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Template             corev1.PodTemplateSpec
		VolumeClaimTemplates []corev1.PersistentVolumeClaim
		JobTemplate          *workload
	}
}

// pod returns the pod that the workload's controller would make.
func (w workload) pod(ordinal int) *corev1.Pod {
	template := w.Spec.Template
	if job := w.Spec.JobTemplate; job != nil {
		template = job.Spec.Template
	}
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: template.ObjectMeta, Spec: *template.Spec.DeepCopy()}
	pod.Name, pod.Namespace = fmt.Sprint(w.Metadata.Name, "-", ordinal), w.Metadata.Namespace
	for _, claim := range w.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name + "-" + pod.Name},
		}})
	}
	return pod
}

func (r release) workloads() (found []workload) {
	for _, kind := range []string{"StatefulSet", "Deployment", "CronJob", "Job"} {
		found = append(found, all[workload](r, kind)...)
	}
	return found
}

func toYAML[T any](t testing.TB, value T) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	must(t, err)
	return string(text)
}

func TestThePlainManifestsAreCurrent(t *testing.T) {
	t.Parallel()
	fresh := t.TempDir()
	run(t, "make", "-C", "..", "manifests", "MANIFESTS="+fresh)
	// Versions of Helm differ in their blank lines.
	content := func(path string) (documents []string) {
		text, err := os.ReadFile(path)
		must(t, err)
		for _, o := range parse(t, string(text)).objects {
			data, err := yaml.YAMLToJSON([]byte(o.text))
			must(t, err)
			documents = append(documents, string(data))
		}
		return documents
	}
	for _, file := range []string{"varroa.yaml", "examples/cell.yaml"} {
		if want := content(filepath.Join(fresh, file)); len(want) == 0 || !slices.Equal(content(file), want) {
			t.Errorf("deploy/%s is stale; commit what \"make manifests\" writes", file)
		}
	}
}
