package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
	"github.com/varroa-fleet/recorder/internal/ops"
)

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
