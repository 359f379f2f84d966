package manifest_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// roundTrip checks that the JSON and the YAML of objects mean want.
func roundTrip(t *testing.T, objects, want []*pb.Object) {
	t.Helper()
	for _, marshal := range []func(any) ([]byte, error){json.Marshal, yaml.Marshal} {
		text, err := marshal(manifest.NewList(objects))
		must(t, err)
		if got, err := load(string(text)); !same(got, want) {
			t.Errorf("%s\n got %v, %v\nwant %v", text, got, err, want)
		}
	}
}

func TestStoredObjectsLoadAgain(t *testing.T) {
	stored, want := fleet(), fleet()
	for i, o := range stored {
		o.Version, o.Updated = 1<<60+1, timestamppb.New(time.Unix(1_800_000_000, 0))
		want[i].Version = o.Version
	}
	roundTrip(t, stored, want)
}

func TestTextThatLooksLikeSyntaxLoadsAgain(t *testing.T) {
	for _, text := range []string{"007", "1e3", "0o7", "true", "no", "null", "~", "<<", "*", "!a", "a b", "a: b", "# a", "a”", "---", "a\u2028b", "\ufeffa", "\uffff"} {
		objects := []*pb.Object{{Name: text, Labels: map[string]string{text: text, "empty": ""}, Spec: &pb.Object_Team{Team: &pb.TeamSpec{}}}}
		roundTrip(t, objects, objects)
	}
}

func TestShapeOfTheOutput(t *testing.T) {
	o := &pb.Object{Name: "a", Version: 12, Updated: timestamppb.New(time.Unix(1_800_000_000, 0)), Spec: &pb.Object_Team{}}
	document, err := json.Marshal(manifest.FromObject(o))
	must(t, err)
	want := `{"apiVersion":"varroa.dev/v1alpha1","kind":"Team","metadata":{"name":"a","resourceVersion":"12"},"spec":{},"status":{"updated":"2027-01-15T08:00:00Z"}}`
	if string(document) != want {
		t.Errorf("got %s\nwant %s", document, want)
	}
	list, err := json.Marshal(manifest.NewList(nil))
	must(t, err)
	if want := `{"apiVersion":"v1","kind":"List","items":[]}`; string(list) != want {
		t.Errorf("got %s\nwant %s", list, want)
	}
}

func FuzzLoad(f *testing.F) {
	for _, text := range fixtures(f) {
		f.Add(text)
	}
	f.Add(rolesText(f))
	f.Add(poolsText(f))
	for _, c := range refusals() {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := load(text)
		if err != nil {
			message := err.Error()
			if !utf8.ValidString(message) || strings.ContainsFunc(message, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("%q is not safe to print", message)
			}
			return
		}
		must(t, object.ValidateAll(objects))
		// What aliases made of a small input may be past the limit once it is written out.
		if len(objects) < 100 {
			roundTrip(t, objects, objects)
		}
	})
}
