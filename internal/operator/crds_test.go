package operator

import (
	"encoding"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

const (
	crdsDir   = "../../deploy/chart/crds/"
	rulesFile = "../../deploy/chart/files/operator-rules.yaml"
)

// enums has the protobuf enum of each of manifest's.
var enums = map[string]protoreflect.Enum{
	"subjectKind": pb.SubjectKind(0), "labelOperator": pb.LabelOperator(0), "roleType": pb.JenkinsRoleType(0),
	"scopeType": pb.JenkinsScopeType(0), "propagation": pb.Propagation(0), "lockMode": pb.LockMode(0),
}

func readYAML(t testing.TB, path string, into any) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err == nil {
		err = yaml.UnmarshalStrict(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// A field that a schema lacked would be dropped by Kubernetes, and a scope with it.
func TestSchemasMatchTheManifests(t *testing.T) {
	for _, o := range []*pb.Object{
		{Spec: &pb.Object_Team{}}, {Spec: &pb.Object_Placement{}}, {Spec: &pb.Object_VarroaRole{}},
		{Spec: &pb.Object_VarroaRoleBinding{}}, {Spec: &pb.Object_JenkinsRole{}}, {Spec: &pb.Object_JenkinsRoleBinding{}},
	} {
		kind := object.KindOf(o)
		var crd apiextensions.CustomResourceDefinition
		readYAML(t, crdsDir+resourceOf(kind).Resource+".yaml", &crd)
		fields := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties
		compareSchema(t, crd.Name+" spec", fields["spec"], reflect.TypeOf(manifest.FromObject(o).Spec))
		if statusFields := fields["status"].Properties; !hasFederation(kind) {
			statusFields["federation"] = apiextensions.JSONSchemaProps{}
		}
		compareSchema(t, crd.Name+" status", fields["status"], reflect.TypeFor[status]())
	}
}

func compareSchema(t *testing.T, path string, schema apiextensions.JSONSchemaProps, goType reflect.Type) {
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	want := map[reflect.Kind]string{
		reflect.Struct: "object", reflect.Map: "object", reflect.Slice: "array", reflect.String: "string", reflect.Bool: "boolean",
		reflect.Int32: "integer", reflect.Int64: "integer", reflect.Uint32: "integer", reflect.Uint64: "integer",
	}[goType.Kind()]
	if goType.Kind() != reflect.Struct && goType.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		want = "string"
	}
	switch {
	case schema.Type == "" && strings.HasSuffix(path, ".federation"), goType == reflect.TypeFor[metav1.Time]():
	case schema.Type != want:
		t.Errorf("%s has type %q, want %q", path, schema.Type, want)
	case goType.Kind() == reflect.Slice:
		compareSchema(t, path+"[]", *schema.Items.Schema, goType.Elem())
	case goType.Kind() == reflect.Map:
		compareSchema(t, path+"{}", *schema.AdditionalProperties.Schema, goType.Elem())
	case goType.Kind() == reflect.Struct:
		extra := maps.Clone(schema.Properties)
		for field := range goType.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			compareSchema(t, path+"."+name, schema.Properties[name], field.Type)
			delete(extra, name)
		}
		for name := range extra {
			t.Errorf("%s.%s is only in the schema", path, name)
		}
	case strings.Contains(path, " spec"):
		var got, words []string
		for _, value := range schema.Enum {
			got = append(got, strings.Trim(string(value.Raw), `"`))
		}
		if enum, ok := enums[goType.Name()]; ok {
			values := enum.Descriptor().Values()
			prefix := strings.TrimSuffix(string(values.Get(0).Name()), "UNSPECIFIED")
			for i := 1; i < values.Len(); i++ {
				words = append(words, camelCase(strings.TrimPrefix(string(values.Get(i).Name()), prefix)))
			}
		}
		if goType.Name() == "lockMode" { // spelt as in the list of locks
			words = strings.Fields(strings.ToLower(strings.Join(words, " ")))
		}
		if !slices.Equal(got, words) {
			t.Errorf("%s allows %q, want %q", path, got, words)
		}
	}
}

func TestTheRulesNameEveryBuiltInRole(t *testing.T) {
	var rules map[string][]rbacv1.PolicyRule
	readYAML(t, rulesFile, &rules)
	for k := range builtIns() {
		if !slices.ContainsFunc(rules["cluster"], func(r rbacv1.PolicyRule) bool {
			return slices.Contains(r.Verbs, "update") && slices.Contains(r.Resources, resourceOf(k.kind).Resource) && slices.Contains(r.ResourceNames, k.name)
		}) {
			t.Errorf("the operator may not restore %s", k)
		}
	}
}
