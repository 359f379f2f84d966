package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/object"
	"github.com/varroa-fleet/recorder/internal/ops"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) applyCommand() *cobra.Command {
	var paths []string
	var force bool
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|-",
		Short: "Create or replace Teams, Placements, roles and bindings",
		Long: `Create or replace the objects in YAML or JSON manifests: all of them, or none.
A change of more than 1,000 objects or 256 KiB is checked as a whole, and stored in parts.

A manifest from "get" has the object's resourceVersion. If the object has changed or
been deleted since, a change is refused with CONFLICT.`,
		Example: `  varroactl apply -f fleet.yaml
  varroactl apply -f teams/ -f placements/
  kubectl get teams -o yaml | varroactl apply -f -`,
		RunE: a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			objects, err := manifest.Load(paths, a.stdin)
			if err != nil {
				return fmt.Errorf("%w: %w", client.ErrInvalidArgument, err)
			}
			if !force {
				if err := a.checkImportsEraseNothing(ctx, o, objects); err != nil {
					return err
				}
			}
			applied, err := o.Apply(ctx, objects, force)
			rows := [][]string{{"KIND", "NAME", "CHANGE"}}
			for _, v := range applied.Objects {
				rows = append(rows, []string{v.Kind, v.Name, v.Change})
			}
			return a.report(applied, err, table(rows...))
		}),
	}
	cmd.Flags().StringArrayVarP(&paths, "filename", "f", nil, "a `file`, a directory, or - for stdin; may be repeated")
	must(cmd.MarkFlagFilename("filename", "yaml", "yml", "json"))
	require(cmd, "filename")
	return withForce(cmd, &force, "overwrite an object even if its resourceVersion is stale, or with a bare import of pools")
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
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			kind, err := parseKind(args[0])
			if err != nil {
				return err
			}
			if len(args) == 2 {
				found, err := o.ReadObject(ctx, kind, args[1])
				if err != nil {
					return err
				}
				return a.print(manifest.FromObject(found), objectTable(kind, found))
			}
			objects, err := o.ReadObjects(ctx, kind)
			if err == nil && len(objects) == 0 && a.format == formatTable {
				a.notes.addf("no %s found", object.KindName(kind))
				return nil
			}
			return a.report(manifest.NewList(objects), err, objectTable(kind, objects...))
		}),
	}
}

func (a *app) deleteCommand() *cobra.Command {
	in := ops.Deletion{EvenIfManaged: true}
	return withForce(&cobra.Command{
		Use:   "delete KIND NAME",
		Short: "Delete a Team, a Placement, a role or a binding",
		Long: `Delete an object. This is refused with CONFLICT for a Team or a Placement that holders
depend on. With --force they fail their next renew; no lock is freed.`,
		Example:           "  varroactl delete placement cell-b",
		Args:              arguments("KIND", "NAME"),
		ValidArgsFunction: completeKind,
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			kind, err := parseKind(args[0])
			if err != nil {
				return err
			}
			in.Name = args[1]
			r, err := o.DeleteObject(ctx, kind, in)
			return a.report(r, err, sentence("%s %s deleted", r.Kind, r.Name))
		}),
	}, &in.Force, "delete it even if that stops holders")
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
