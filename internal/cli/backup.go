package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varroa-fleet/recorder/internal/cli/supervise"
	"github.com/varroa-fleet/recorder/internal/durable"
	"github.com/varroa-fleet/recorder/internal/ops"
)

func (a *app) backupCommand() *cobra.Command {
	var keepFormer bool
	save := &cobra.Command{
		Use:   "save FILE|-",
		Short: "Save a backup of the running cluster",
		Long: `Save a backup that holds every write acknowledged so far, and print its SHA-256, its size
in bytes and its log index. FILE is replaced only once the whole backup is on disk.
With -, the backup goes to stdout and the summary to stderr.

"varroad restore" seeds a new cluster from the file.`,
		Example: `  varroactl backup save recorder.backup
  varroactl backup save - | gpg --symmetric >recorder.backup.gpg`,
		Args:              arguments("FILE"),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE: a.connected(func(ctx context.Context, o ops.Direct, args []string) error {
			path, summary := args[0], a.stdout
			var saved ops.Backup
			save := func(w io.Writer) (err error) {
				saved, err = a.copyBackup(ctx, o, w)
				return err
			}
			var err error
			switch {
			case path == "":
				return usagef("FILE is empty")
			case path == "-" && keepFormer:
				return usagef("--keep-former needs a file, and not -")
			case path != "-":
				if keepFormer {
					if err := setFormerAside(ctx, o, path); err != nil {
						return err
					}
				}
				var stop func()
				ctx, stop = supervise.UntilInterrupted(ctx)
				err = replaceFile(path, save)
				stop()
			case isTerminal(a.stdout):
				return usagef("a backup is binary, and stdout is a terminal; name a file, or redirect it")
			default:
				summary, err = a.stderr, save(a.stdout)
			}
			if err != nil {
				return err
			}
			saved.File = path
			return a.printTo(summary, saved, table(
				[]string{"FILE", "SIZE", "INDEX", "SHA256"},
				[]string{path, figure(saved.Size), figure(saved.Index), saved.SHA256}))
		}),
	}
	save.Flags().BoolVar(&keepFormer, "keep-former", false,
		"note the cluster's id in FILE.cluster, and move another cluster's backup to FILE.former")
	return group("backup", "Back up the recorder's state", save)
}

// setFormerAside keeps a scheduled backup of the empty cluster that follows a total loss from
// replacing the backup that could undo it.
func setFormerAside(ctx context.Context, o ops.Direct, path string) error {
	status, err := o.GetCluster(ctx, ops.None{})
	if err != nil {
		return err
	}
	note, id := path+".cluster", status.ClusterID+"\n"
	noted, err := os.ReadFile(note)
	unreadable := err != nil && !errors.Is(err, fs.ErrNotExist)
	if unreadable || string(noted) == id {
		return err
	}
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, which --keep-former needs", path)
	default:
		if err := durable.Rename(path, path+".former"); err != nil {
			return err
		}
	}
	return durable.WriteFile(note, []byte(id))
}

// copyBackup shows its progress on a terminal, by redrawing one line.
func (a *app) copyBackup(ctx context.Context, o ops.Direct, w io.Writer) (ops.Backup, error) {
	show, drawn := isTerminal(a.stderr), ""
	saved, err := o.SaveBackup(ctx, w, func(done, total uint64) {
		if line := progressBar(done, total); show && line != drawn {
			drawn = line
			_, _ = io.WriteString(a.stderr, "\r"+line)
		}
	})
	if drawn != "" {
		_, _ = io.WriteString(a.stderr, "\n")
	}
	return saved, err
}

func progressBar(done, total uint64) string {
	const width = 30
	percent := uint64(100)
	if done < total {
		percent = done * 100 / total
	}
	filled := strings.Repeat("=", int(percent*width/100))
	return fmt.Sprintf("[%-*s] %3d%% of %.1f MiB", width, filled, percent, float64(total)/(1<<20))
}

// replaceFile gives path the new content, durably, or leaves it as it was. Only the owner may
// read the new file.
func replaceFile(path string, write func(io.Writer) error) (err error) {
	// A rename would replace a link, or a device such as /dev/null, instead of writing to it.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or use - for stdout", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".varroa-backup-*.tmp")
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot create a file in %s: %w", filepath.Dir(path), failed.Err)
	} else if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = file.Close()
			_ = os.Remove(file.Name())
		}
	}()
	if err := write(file); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), file.Close()); err != nil {
		return err
	}
	return durable.Rename(file.Name(), path)
}
