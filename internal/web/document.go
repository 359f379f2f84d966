package web

import (
	"reflect"
	"strings"

	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/version"
	"github.com/varroa-fleet/recorder/internal/web/openapi"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// describe generates the OpenAPI document of the routes.
func describe(routes []route) *openapi.Document {
	d := openapi.New(openapi.Info{
		Title: "Varroa recorder", Version: version.String(),
		Description: "Locks, runs, roles and the audit log of a Jenkins fleet. " +
			"Present a client certificate or an OIDC token.",
	}, apiRoot, "An OIDC token, as a JWT.")
	d.Security = append(d.Security, map[string][]string{}) // a caller with a certificate needs no token
	d.Custom[reflect.TypeFor[manifest.Spec]()] = specSchema(d)
	refused := reflect.TypeFor[Refusal]()
	for _, rt := range routes {
		path := strings.ReplaceAll(rt.path, "...}", "}")
		op := openapi.Operation{
			ID: rt.id, Summary: rt.summary, Tags: strings.Split(path, "/")[1:2],
			Parameters: d.Parameters(path, rt.parameters),
			Responses: map[string]openapi.Message{
				"200":     d.Response("Done", rt.result),
				"default": d.Response("Refused", refused),
			},
		}
		if rt.unfinished != "" {
			op.Responses["202"] = d.Response(rt.unfinished, rt.result)
		}
		if rt.body != nil {
			op.Body = d.Request(rt.body)
			op.Responses["409"] = d.Response("Refused because of the present state; the code says how. "+
				"UPGRADE_PENDING means that the call needs a format that not every member of the cluster reads yet", refused)
		}
		d.Add(rt.method, path, op)
	}
	return d
}

// specSchema accepts the spec of any kind that the API serves.
func specSchema(d *openapi.Document) (s openapi.Schema) {
	for _, o := range []*pb.Object{
		{Spec: &pb.Object_VarroaRole{}}, {Spec: &pb.Object_VarroaRoleBinding{}},
		{Spec: &pb.Object_JenkinsRole{}}, {Spec: &pb.Object_JenkinsRoleBinding{}},
	} {
		s.AnyOf = append(s.AnyOf, d.SchemaOf(reflect.TypeOf(manifest.FromObject(o).Spec)))
	}
	return s
}
