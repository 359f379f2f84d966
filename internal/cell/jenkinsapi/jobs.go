package jenkinsapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// ErrVetoed means that Jenkins took a request for a build, and queued nothing.
var ErrVetoed = errors.New("a plugin of Jenkins kept the build out of the queue")

// ErrNoItems means that Jenkins lists nothing at all. That is how it looks before its jobs are made,
// or while the mite's user lacks its role, so it says nothing about any one job or build.
var ErrNoItems = errors.New("the mite's user sees no job or folder in Jenkins; check that it has Job/Read")

// NameError means that Jenkins found an item under a name that is not the item's own.
type NameError struct{ Asked, FullName string }

func (e *NameError) Error() string {
	return fmt.Sprintf("Jenkins has no job %q; it would take that for %q, and a job must be named exactly", e.Asked, e.FullName)
}

var itemLocation = regexp.MustCompile(`/queue/item/(\d+)/?$`)

// Job is what must be known of a job to start it.
type Job struct {
	FullName string
	// NextBuildNumber is 0 for an item that has no builds, such as a folder.
	NextBuildNumber    uint64
	Buildable, InQueue bool
	Property           []struct{ ParameterDefinitions []Parameter }
}

// Job returns a job by its exact full name. Jenkins ignores case in each part of a name, and a
// multibranch project also undoes %-escapes. Exports and scopes do neither, so a job that Jenkins
// finds under another name is a [NameError].
func (c *Client) Job(ctx context.Context, fullName string) (Job, error) {
	const tree = "fullName,nextBuildNumber,buildable,inQueue,property[parameterDefinitions[name,type,choices]]"
	job, err := get[Job](ctx, c, jobPath(fullName), tree)
	if err == nil && job.FullName != fullName {
		return Job{}, &NameError{Asked: fullName, FullName: job.FullName}
	}
	return job, err
}

// Enqueue asks for a build, and returns its queue item. If an equal item is waiting, Jenkins makes
// no new one, and that is the item returned. Only [ErrNotSent], [ErrVetoed] and a status from 400 to
// 499 prove that nothing was queued.
func (c *Client) Enqueue(ctx context.Context, fullName string, job Job, parameters url.Values) (item uint64, err error) {
	// Each of the two refuses the other's kind of job.
	path := jobPath(fullName) + "/build"
	if job.Parameters() != nil {
		path += "WithParameters"
	}
	// The quiet period is there to merge triggers, and each run needs a build of its own.
	if _, declared := job.Parameter(delayParameter); !declared {
		path += "?delay=0sec"
	}
	status, location, err := c.post(ctx, path, parameters, callTimeout)
	if err != nil {
		return 0, err
	}
	if m := itemLocation.FindStringSubmatch(location); m != nil {
		return strconv.ParseUint(m[1], 10, 64)
	}
	if status == http.StatusFound {
		return 0, ErrVetoed
	}
	return 0, &StatusError{Status: status, Detail: "it named no queue item"}
}

// Item is a place in Jenkins's queue. Jenkins forgets it 5 minutes after it has left.
type Item struct {
	ID        uint64
	Cancelled bool
	// InQueueSince is in milliseconds. Only [Client.QueueCauses] gives it.
	InQueueSince int64
	Task         struct{ FullName string }
	// Executable has a number once the build exists.
	Executable struct{ Number uint64 }
	Actions    Actions
}

const itemTree = "id,cancelled,task[fullName],executable[number]," + actionsTree

// Item returns one queue item.
func (c *Client) Item(ctx context.Context, id uint64) (Item, error) {
	return get[Item](ctx, c, fmt.Sprintf("/queue/item/%d", id), itemTree)
}

// Queue returns the items that are waiting.
func (c *Client) Queue(ctx context.Context) ([]Item, error) {
	queue, err := get[struct{ Items []Item }](ctx, c, "/queue", "items["+itemTree+"]")
	return queue.Items, err
}

// QueueCauses is [Client.Queue] without the parameters, which may be large.
func (c *Client) QueueCauses(ctx context.Context) ([]Item, error) {
	const tree = "items[id,inQueueSince,task[fullName]," + causesTree + "]"
	queue, err := get[struct{ Items []Item }](ctx, c, "/queue", tree)
	return queue.Items, err
}

// Activity is a job that has a build, and its newest.
type Activity struct {
	FullName string
	Last     Build
}

type listed struct {
	Name      string
	LastBuild *Build
	// Jobs is nil for anything but a folder.
	Jobs []listed
}

// Ready returns nil if Jenkins answers and lists an item. Only then does its "not found" mean that
// something is missing: while it is down, a proxy in front of it may say so of everything.
func (c *Client) Ready(ctx context.Context) error {
	root, err := get[listed](ctx, c, "", "jobs[name]{0,1}")
	if err == nil && len(root.Jobs) == 0 {
		return ErrNoItems
	}
	return err
}

// Activity returns all the jobs that have a build, in folders of any depth, or [ErrNoItems].
func (c *Client) Activity(ctx context.Context) ([]Activity, error) {
	const levels, maxFolders = 4, 10_000
	// The innermost level only shows whether there is more to ask for.
	tree := strings.Repeat("jobs[name,lastBuild[number,timestamp,duration,building],", levels) + "jobs[name]{0,1}" + strings.Repeat("]", levels)
	var all []Activity
	folders := []string{""}
	var walk func(prefix string, jobs []listed, level int)
	walk = func(prefix string, jobs []listed, level int) {
		for _, job := range jobs {
			switch name := prefix + job.Name; {
			case job.LastBuild != nil:
				all = append(all, Activity{name, *job.LastBuild})
			case level < levels:
				walk(name+"/", job.Jobs, level+1)
			case len(job.Jobs) > 0:
				folders = append(folders, name)
			}
		}
	}
	for asked := 0; len(folders) > 0; asked++ {
		if asked == maxFolders {
			return nil, fmt.Errorf("more than %d folders lie %d or more levels deep", maxFolders, levels)
		}
		name := folders[0]
		folders = folders[1:]
		folder, err := get[listed](ctx, c, jobPath(name), tree)
		if err != nil {
			return nil, err
		}
		if name == "" && len(folder.Jobs) == 0 {
			return nil, ErrNoItems
		}
		walk(strings.TrimPrefix(name+"/", "/"), folder.Jobs, 1)
	}
	return all, nil
}
