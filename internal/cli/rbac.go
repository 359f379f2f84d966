package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/client"
	"github.com/varroa-fleet/recorder/internal/manifest"
	"github.com/varroa-fleet/recorder/internal/manifest/rolestrategy"
	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	"github.com/varroa-fleet/recorder/internal/ops"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

func (a *app) rbacCommand() *cobra.Command {
	cmd := group("rbac", "Work with the roles of Jenkins controllers", a.renderCommand(), a.canICommand(), a.importCommand())
	cmd.Long = "Work with the roles of Jenkins controllers. Here --cell names the controller in question,\nnot the caller."
	return cmd
}

type controllerAction func(ctx context.Context, o ops.Direct, c ops.Controller, args []string) error

// aboutController has cmd act on the controller that --cell names.
func (a *app) aboutController(cmd *cobra.Command, do controllerAction) *cobra.Command {
	miteUser := cmd.Flags().String("jenkins-user", jenkinsrbac.DefaultMiteUser,
		"the `user` that the cell's mite acts as in Jenkins")
	buildUser := cmd.Flags().String("jenkins-build-user", "", "the `user` that the cell's mite has under the same flag")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c := ops.Controller{Cell: a.cell, MiteUser: *miteUser, BuildUser: *buildUser}
		if c.Cell == "" {
			return usagef("name the controller with --cell or VARROA_CELL")
		}
		if err := jenkinsrbac.CheckMiteUser(*miteUser); err != nil {
			return usagef("--jenkins-user: %w", err)
		}
		if err := jenkinsrbac.CheckBuildUser(*buildUser, *miteUser); err != nil && *buildUser != "" {
			return usagef("--jenkins-build-user: %w", err)
		}
		a.cell, a.instance, a.tenant = "", "", ""
		return a.connected(func(ctx context.Context, o ops.Direct, _ []string) error {
			return do(ctx, o, c, args)
		})(cmd, args)
	}
	return cmd
}

func (a *app) renderCommand() *cobra.Command {
	return a.aboutController(&cobra.Command{
		Use:   "render --cell C",
		Short: "Print a controller's roles as JCasC",
		Long: "Print the role-strategy configuration that the mite of a cell gives its Jenkins. Whatever is\n" +
			"left out of it is named on stderr.",
		Example: "  varroactl rbac render --cell cell-a",
	}, func(ctx context.Context, o ops.Direct, c ops.Controller, _ []string) error {
		policy, err := o.JenkinsPolicy(ctx, c)
		if err != nil {
			return err
		}
		a.warn(policy.Warnings()...)
		if a.format == formatJSON {
			return a.print(policy.Config(), nil)
		}
		_, err = a.stdout.Write(policy.Config().YAML())
		return printFailure(err)
	})
}

func (a *app) importCommand() *cobra.Command {
	var options rolestrategy.Options
	var variables []string
	cmd := &cobra.Command{
		Use:   "import FILE|- --namespace NS [--var NAME[=VALUE]]... [--skip-unsupported]",
		Short: "Turn a role-strategy JCasC file into manifests",
		Long: `Print JenkinsRoles and JenkinsRoleBindings that give the access of a JCasC file on the
controllers of a namespace. FILE may also be a ConfigMap, or the values of the Jenkins Helm
chart. It stores nothing, and needs no recorder.`,
		Example: `  varroactl rbac import jenkins.yaml --namespace team-payments --var ADMINS=ci-owners > roles.yaml
  varroactl apply -f roles.yaml`,
		Args:              arguments("FILE"),
		ValidArgsFunction: cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if err := rolestrategy.CheckNamespace(options.Namespace); err != nil {
				return usagef("--namespace: %w", err)
			}
			if options.Variables, err = jcascVariables(variables); err != nil {
				return err
			}
			documents, err := manifest.ReadValues(args[0], a.stdin)
			if err != nil {
				return fmt.Errorf("%w: %w", client.ErrInvalidArgument, err)
			}
			objects, warnings, err := rolestrategy.Import(documents, options)
			if err != nil {
				return fmt.Errorf("%w: cannot import %s: %w", client.ErrInvalidArgument, args[0], err)
			}
			a.warn(warnings...)
			if a.format == formatJSON {
				return a.print(manifest.NewList(objects), nil)
			}
			return printFailure(writeManifests(a.stdout, objects))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Namespace, "namespace", "", "the `namespace` whose controllers get the roles")
	flags.StringArrayVar(&variables, "var", nil,
		"the value of ${NAME}, as `NAME=VALUE`; NAME alone takes it from the environment; may be repeated")
	flags.BoolVar(&options.SkipUnsupported, "skip-unsupported", false,
		"leave out, with a warning, each role whose meaning cannot be kept")
	require(cmd, "namespace")
	return scopeAll(cmd)
}

// jcascVariables reads the values of --var.
func jcascVariables(flags []string) (map[string]string, error) {
	variables := make(map[string]string)
	for _, flag := range flags {
		name, value, given := strings.Cut(flag, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		switch _, twice := variables[name]; {
		case name == "":
			return nil, usagef("--var needs a name: write NAME=VALUE")
		case !given:
			return nil, usagef("--var: the environment has no %.64q; write NAME=VALUE", name)
		case twice:
			return nil, usagef("--var: %.64q is given twice", name)
		}
		variables[name] = value
	}
	return variables, nil
}

func writeManifests(w io.Writer, objects []*pb.Object) error {
	documents := make([][]byte, len(objects))
	for i, o := range objects {
		var err error
		if documents[i], err = encode(formatYAML, manifest.FromObject(o), ""); err != nil {
			return err
		}
	}
	_, err := w.Write(bytes.Join(documents, []byte("---\n")))
	return err
}

func (a *app) canICommand() *cobra.Command {
	var q jenkinsrbac.Question
	cmd := a.aboutController(&cobra.Command{
		Use:   "can-i PERMISSION --cell C --user U [--group G]... [--item PATH | --agent NAME]",
		Short: "Ask whether Jenkins would let a user do something",
		Long: `Exit with 0 if the cell's Jenkins would allow it, and name the binding that does. Otherwise exit
with 1, and say which of subject, scope, role and permission failed.

PERMISSION is written as Job/Build or as hudson.model.Item.Build.`,
		Example: `  varroactl rbac can-i Job/Build --cell cell-a --user dev --group payments-team --item payments/api
  varroactl rbac can-i Overall/Read --cell cell-a --user anonymous`,
		Args:              arguments("PERMISSION"),
		ValidArgsFunction: cobra.FixedCompletions(jenkinsrbac.Permissions(), cobra.ShellCompDirectiveNoFileComp),
	}, func(ctx context.Context, o ops.Direct, c ops.Controller, args []string) error {
		q.Permission = args[0]
		answer, err := o.JenkinsAllows(ctx, c, q)
		if err := a.report(answer, err, answerProse(answer)); err != nil || answer.Allowed {
			return err
		}
		return &exitError{status: statusFailed}
	})
	flags := cmd.Flags()
	flags.StringVar(&q.User, "user", "", "the user's `name` in Jenkins, or anonymous")
	flags.StringArrayVar(&q.Groups, "group", nil, "a `group` of the user; may be repeated")
	flags.StringVar(&q.Item, "item", "", "the full `path` of a job or a folder")
	flags.StringVar(&q.Agent, "agent", "", "the `name` of an agent")
	flags.BoolVar(&q.IgnoreCase, "ignore-case", false, "the security realm ignores the case of users and groups")
	scope(cmd, "user", "group", "item", "agent", "ignore-case")
	require(cmd, "user")
	refuseEmpty(cmd, "item", "agent")
	return cmd
}

func answerProse(answer jenkinsrbac.Answer) prose {
	return func(w io.Writer) error {
		text := "yes: "
		if !answer.Allowed {
			text = "no (" + string(answer.Failed) + "): "
		}
		text += printable(answer.Reason) + "\n"
		for _, note := range answer.Notes {
			text += "  note: " + printable(note) + "\n"
		}
		_, err := io.WriteString(w, text)
		return err
	}
}
