package builds

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/object/glob"
)

// collect finds the regular files of a workspace that match a glob. It follows no link.
func collect(workspace string, globs []string) (files, error) {
	f := files{open: func(path string) (io.ReadCloser, error) { return os.OpenInRoot(workspace, path) }}
	if len(globs) == 0 {
		return f, nil
	}
	var problem error
	_ = filepath.WalkDir(workspace, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(workspace, path)
		switch {
		case err != nil:
			problem = fmt.Errorf("cannot look for artifacts: %w", err)
		case len(f.paths) > limits.Artifacts:
			return fs.SkipAll
		case entry.Type().IsRegular() && slices.ContainsFunc(globs, func(g string) bool { return glob.Match(g, name) }):
			f.paths = append(f.paths, name)
		}
		return nil
	})
	return f, problem
}

// checkStorable says why some of a build's files can never be stored, if that is so.
func checkStorable(workspace string, f files) error {
	if len(f.paths) > limits.Artifacts {
		return fmt.Errorf("more than %d files match exec.artifacts; pack them into an archive", limits.Artifacts)
	}
	for _, path := range f.paths {
		err := f.read(path, func(io.Reader) error {
			info, err := os.Lstat(filepath.Join(workspace, path))
			if err == nil && info.Size() > limits.ArtifactBytes {
				err = fmt.Errorf("it has more than %d GiB", limits.ArtifactBytes>>30)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("the artifact %q cannot be stored: %w", path, err)
		}
	}
	return nil
}
