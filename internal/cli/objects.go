package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// changeView says what became of one object.
type changeView struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Change string `json:"change"`
}

func (a *app) applyCommand() *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create or replace Teams, Placements, roles and bindings",
		Long:  "Create or replace the objects in YAML or JSON manifests: all of them, or none.",
		Example: `  varroactl apply -f fleet.yaml
  varroactl apply -f teams/ -f placements/
  kubectl get teams -o yaml | varroactl apply -f -`,
		Args: arguments(),
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			objects, err := manifest.Load(paths, a.stdin)
			if err != nil {
				return fmt.Errorf("%w: %w", client.ErrInvalidArgument, err)
			}
			changes, err := c.Apply(ctx, objects...)
			if err != nil {
				return err
			}
			if len(changes) != len(objects) {
				return fmt.Errorf("%w: the recorder reported on %d of %d objects", client.ErrInternal, len(changes), len(objects))
			}
			views, rows := make([]changeView, len(objects)), [][]string{{"KIND", "NAME", "CHANGE"}}
			for i, o := range objects {
				views[i] = changeView{object.KindName(object.KindOf(o)), o.Name, word(changes[i], "CHANGE_")}
				rows = append(rows, []string{views[i].Kind, views[i].Name, views[i].Change})
			}
			a.warn(applyWarnings(ctx, c, objects))
			return a.print(struct {
				Objects []changeView `json:"objects"`
			}{views}, table(rows...))
		}),
	}
	cmd.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a `file`, a directory, or - for stdin; may be repeated")
	must(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	require(cmd, "filename")
	return cmd
}

func (a *app) getCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "get KIND [NAME]",
		Short: "Show Teams, Placements, roles or bindings",
		Long: "Show one object, or all of a kind. What -o yaml and -o json print can be applied again.\n\n" +
			"KIND is teams, placements, varroaroles, varroarolebindings, jenkinsroles or jenkinsrolebindings.",
		Example: `  varroactl get placements
  varroactl get team platform -o yaml`,
		Args:              arguments("KIND", "[NAME]"),
		ValidArgsFunction: completeKind,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			kind, err := parseKind(args[0])
			if err != nil {
				return err
			}
			if len(args) == 2 {
				o, err := c.Object(ctx, kind, args[1])
				if err != nil {
					return err
				}
				return a.print(manifest.FromObject(o), objectTable(kind, o))
			}
			var objects []*pb.Object
			for o, err := range c.Objects(ctx, kind) {
				if err != nil {
					return err
				}
				objects = append(objects, o)
			}
			if len(objects) == 0 && a.format == formatTable {
				a.notes.addf("no %s found", object.KindName(kind))
				return nil
			}
			return a.print(manifest.NewList(objects), objectTable(kind, objects...))
		}),
	}
}

func (a *app) deleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "delete KIND NAME",
		Short:             "Delete a Team, a Placement, a role or a binding",
		Long:              "Delete an object. Holders that depended on it fail their next renew; no lock is freed.",
		Example:           "  varroactl delete placement cell-b",
		Args:              arguments("KIND", "NAME"),
		ValidArgsFunction: completeKind,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			kind, err := parseKind(args[0])
			if err != nil {
				return err
			}
			if err := c.Delete(ctx, kind, args[1]); err != nil {
				return err
			}
			v := changeView{object.KindName(kind), args[1], "deleted"}
			return a.print(v, sentence("%s %s deleted", v.Kind, v.Name))
		}),
	}
}

func parseKind(text string) (pb.Kind, error) {
	kind, err := object.ParseKind(text)
	return kind, withStatus(statusUsage, err)
}

func completeKind(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var kinds []string
	if len(args) == 0 {
		for _, kind := range object.Kinds() {
			kinds = append(kinds, strings.ToLower(object.KindName(kind)))
		}
	}
	return kinds, cobra.ShellCompDirectiveNoFileComp
}
