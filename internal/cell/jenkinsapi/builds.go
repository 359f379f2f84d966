package jenkinsapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// Build is one build of a job.
type Build struct {
	Number, QueueID uint64
	// Timestamp and Duration are in milliseconds. A job that is made again repeats its numbers, but
	// not their timestamps.
	Timestamp, Duration  int64
	Building, InProgress bool
	// Result may be set while the build still runs, and can then get worse.
	Result  string
	URL     string
	Actions Actions
}

const buildTree = "number,queueId,timestamp,duration,building,inProgress,result,url,actions[parameters[name,value],causes[upstreamProject,upstreamBuild]]"

// Finished reports whether the build is over, its last steps included.
func (b Build) Finished() bool { return !b.Building && !b.InProgress && b.Result != "" }

// Ended returns when a build that is over ended.
func (b Build) Ended() time.Time { return time.UnixMilli(b.Timestamp + b.Duration) }

// Actions holds the parameters and the causes of a build or a queue item.
type Actions []struct {
	Parameters []struct {
		Name  string
		Value json.RawMessage // of any type
	}
	Causes []struct {
		UpstreamProject string
		UpstreamBuild   uint64
	}
}

// RunID returns the value of [RunParameter], or "".
func (a Actions) RunID() (id string) {
	for _, action := range a {
		for _, p := range action.Parameters {
			if p.Name == RunParameter && json.Unmarshal(p.Value, &id) == nil {
				return id
			}
		}
	}
	return ""
}

// Upstream returns the build that started this one, if one did.
func (a Actions) Upstream() (fullName string, number uint64) {
	for _, action := range a {
		for _, cause := range action.Causes {
			if cause.UpstreamProject != "" {
				return cause.UpstreamProject, cause.UpstreamBuild
			}
		}
	}
	return "", 0
}

// UnmarshalJSON reads the queue id of -1, which a build has that never was in the queue, as 0.
func (b *Build) UnmarshalJSON(data []byte) error {
	type fields Build
	signed := struct {
		*fields
		QueueID int64
	}{fields: (*fields)(b)}
	err := json.Unmarshal(data, &signed)
	b.QueueID = uint64(max(signed.QueueID, 0))
	return err
}

func buildPath(fullName string, number uint64) string {
	return fmt.Sprintf("%s/%d", jobPath(fullName), number)
}

// Build returns one build.
func (c *Client) Build(ctx context.Context, fullName string, number uint64) (Build, error) {
	return get[Build](ctx, c, buildPath(fullName, number), buildTree)
}

// Builds returns a job's builds from a number on, oldest first. Of more than most, it returns the
// newest.
func (c *Client) Builds(ctx context.Context, fullName string, from uint64, most int) ([]Build, error) {
	var builds []Build
	// Jenkins loads each build that is listed, so the pages start small. A build that begins
	// meanwhile shifts them, which only repeats a row.
	for start, size := 0, 8; start < most; start, size = start+size, min(4*size, 128) {
		page, err := get[struct{ AllBuilds []Build }](ctx, c, jobPath(fullName), fmt.Sprintf("allBuilds[%s]{%d,%d}", buildTree, start, start+size))
		if err != nil {
			return nil, err
		}
		for _, b := range page.AllBuilds {
			if b.Number >= from && len(builds) < most && (len(builds) == 0 || b.Number < builds[len(builds)-1].Number) {
				builds = append(builds, b)
			}
		}
		if len(page.AllBuilds) < size || page.AllBuilds[size-1].Number <= from {
			break
		}
	}
	slices.Reverse(builds)
	return builds, nil
}

// Artifacts returns the paths of the files that a build has archived.
func (c *Client) Artifacts(ctx context.Context, fullName string, number uint64) ([]string, error) {
	build, err := get[struct {
		Artifacts []struct{ RelativePath string }
	}](ctx, c, buildPath(fullName, number), "artifacts[relativePath]")
	var paths []string
	for _, a := range build.Artifacts {
		paths = append(paths, a.RelativePath)
	}
	return paths, err
}

// Open returns the content of an artifact. It fails if Jenkins sends nothing for 30 s.
func (c *Client) Open(ctx context.Context, fullName string, number uint64, path string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	request, err := c.request(ctx, http.MethodGet, buildPath(fullName, number)+"/artifact"+escapeParts(path, "/"), nil)
	if err != nil {
		cancel()
		return nil, err
	}
	request.Header.Set("Accept-Encoding", "identity") // or a .gz file might arrive unpacked
	// An artifact manager, or a resource root URL, redirects to another host. Go drops the token then.
	follower := *c.reads
	follower.CheckRedirect = nil
	response, err := follower.Do(request) //nolint:bodyclose // download.Close does
	if err != nil {
		cancel()
		return nil, plain(err)
	}
	content := &download{body: response.Body, cancel: cancel}
	if response.StatusCode != http.StatusOK {
		_ = content.Close()
		return nil, statusError(response)
	}
	return content, nil
}

type download struct {
	body   io.ReadCloser
	cancel context.CancelFunc
}

func (d *download) Read(p []byte) (int, error) {
	defer time.AfterFunc(callTimeout, d.cancel).Stop()
	return d.body.Read(p)
}

func (d *download) Close() error {
	defer d.cancel()
	return d.body.Close()
}
