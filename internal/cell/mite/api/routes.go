package api

import (
	"net/http"
	"reflect"

	"github.com/varroa-fleet/recorder/internal/ops/view"
)

// route is one call of the API. The OpenAPI document is generated from these.
type route struct {
	method, path string
	// step names the call in its errors, as a pipeline knows it.
	step   string
	class  class
	handle handler

	id, summary, description string
	// parameters is a struct of those in the path and the query, and body the request's. Either may be nil.
	parameters, body reflect.Type
	// awaitsRun means that the call takes waitingHeader.
	awaitsRun, bodyIsOptional bool
	// done is the answer with the status 200, and notYet the one with 202, if there is one.
	done, notYet response
}

type response struct {
	body        reflect.Type
	description string
}

func answers[T any](description string) response { return response{reflect.TypeFor[T](), description} }

type runPath struct {
	Run string `json:"run"`
}

func (s *server) routes() []route {
	return []route{{
		method: http.MethodPost, path: "/v1/build", step: "varroa.build", class: longPolls, handle: withBody(s.build),
		id: "build", summary: "Start a build, and wait for it", body: reflect.TypeFor[buildRequest](), awaitsRun: true,
		done:   answers[view.Run]("The run is completed or interrupted. Its result says whether it succeeded."),
		notYet: answers[view.Run]("The run is accepted, and has not ended."),
	}, {
		method: http.MethodGet, path: "/v1/job", step: "build", handle: s.placeJob,
		id: "placeJob", summary: "Ask where Jenkins's own build step may start a job",
		description: "A job outside the calling build's tenant is CROSS_TENANT, whatever is exported.",
		parameters:  reflect.TypeFor[jobQuery](), done: answers[jobPlace]("The job is in the caller's tenant."),
	}, {
		method: http.MethodGet, path: "/v1/last-successful", step: "varroa.lastSuccessful", handle: s.lastSuccessful,
		id: "lastSuccessful", summary: "Read a job's last successful run",
		parameters: reflect.TypeFor[struct {
			Tenant string `json:"tenant,omitempty" jsonschema:"The job's owner. The default is the caller's tenant."`
			Job    string `json:"job"`
		}](),
		done: answers[*view.Run]("The run, or null if the job has never succeeded."),
	}, {
		method: http.MethodGet, path: "/v1/runs/{run}", step: "refresh", class: longPolls, handle: s.refresh,
		id: "refresh", summary: "Read a run", awaitsRun: true,
		parameters: reflect.TypeFor[struct {
			runPath
			WaitMs uint32 `json:"waitMs,omitempty" jsonschema:"Wait this long for the run to end, within the budget."`
		}](),
		done: answers[view.Run]("The run as it stands."),
	}, {
		method: http.MethodPost, path: "/v1/runs/{run}/cancel", step: "cancel", handle: s.cancel,
		id: "cancel", summary: "Cancel a run that the caller's tenant owns or has triggered",
		description: "A run that had not started is ABORTED at once. Any other keeps its state and its locks until its " +
			"build has stopped. A repeat changes nothing, and nor does a cancel of a completed run.",
		parameters: reflect.TypeFor[runPath](), body: reflect.TypeFor[cancelRequest](), bodyIsOptional: true,
		done: answers[view.Run]("The run as it now stands."),
	}, {
		method: http.MethodGet, path: "/v1/runs/{run}/artifact", step: "copyArtifact", handle: s.signDownload,
		id: "signDownload", summary: "Get a short-lived URL of an artifact",
		parameters: reflect.TypeFor[struct {
			runPath
			Path string `json:"path"`
		}](),
		done: answers[download]("Fetch the URL, verify size and SHA-256, and keep the URL out of logs."),
	}, {
		method: http.MethodPost, path: "/v1/runs/{run}/copy", step: "copyArtifact", class: longPolls, handle: withBody(s.copyArtifact),
		id: "copyArtifact", summary: "Have the mite copy an artifact",
		description: "Only with `--driver exec`. A copy that no one asks about for a minute is dropped.",
		parameters:  reflect.TypeFor[runPath](), body: reflect.TypeFor[copyRequest](),
		done: answers[copied]("The file is whole and verified."), notYet: answers[copying]("The copy goes on."),
	}, {
		method: http.MethodPost, path: "/v1/lock", step: "varroa.lock", class: longPolls, handle: withBody(s.acquire),
		id: "lock", summary: "Take a lock or members of a pool, or wait", body: reflect.TypeFor[lockRequest](),
		description: "Whatever the outcome, and after none, end with `/v1/lock/release`: " +
			"a refusal can answer a request that already has a hold or a wait.",
		done:   answers[held]("The lock is held. Count the lease from when this request was sent."),
		notYet: answers[waiting]("The lock is NOT held. Ask again within the lease to keep the place."),
	}, {
		method: http.MethodPost, path: "/v1/lock/renew", step: "varroa.lock", class: upkeep, handle: withBody(s.renew),
		id: "renewLock", summary: "Extend a hold's lease", body: reflect.TypeFor[hold](),
		description: "Stop the work on any failure but UNAVAILABLE, NOT_READY and THROTTLED, " +
			"and before the lease runs out. THROTTLED with the ending `max_hold` means that the present lease is the last. " +
			"With no `tenant`, the token finds the hold, whoever owns the lock.",
		done: answers[renewed]("The lease runs at least this long from when the request was sent."),
	}, {
		method: http.MethodPost, path: "/v1/lock/release", step: "varroa.lock", class: upkeep, handle: withBody(s.release),
		id: "releaseLock", summary: "End the hold or the wait that a request has led to",
		description: "A repeat changes nothing, and the request's id is used up. " +
			"After UNAVAILABLE the mite keeps trying for 10 minutes.",
		body: reflect.TypeFor[releaseRequest](), done: answers[released]("Nothing is left of the request."),
	}, {
		method: http.MethodGet, path: "/v1/lock/value", step: "varroa.lockValue", handle: s.getValue,
		id: "lockValue", summary: "Read a lock's value", parameters: reflect.TypeFor[lockName](),
		done: answers[lockValue]("The value, as of every write that was acknowledged before this call."),
	}, {
		method: http.MethodPost, path: "/v1/lock/value", step: "varroa.setLockValue",
		handle: withBody(s.setValue, checkExact),
		id:     "setLockValue", summary: "Set the value of a lock that the calling run holds",
		description: "Anyone but the present exclusive holder gets LOCK_LOST. The call also renews the hold.",
		body:        reflect.TypeFor[setValueRequest](), done: answers[recorded]("It is written."),
	}, {
		method: http.MethodPost, path: "/v1/summary", step: "varroa.summary", handle: withBody(s.summary),
		id: "summary", summary: "Attach one line of text to the calling run", body: reflect.TypeFor[summaryRequest](),
		done: answers[recorded]("It is recorded."),
	}, {
		method: http.MethodPost, path: "/v1/report", step: "report", handle: withBody(s.report),
		id: "report", summary: "Move the calling run forward", body: reflect.TypeFor[reportRequest](),
		description: "A driver does this for its builds, which get CONFLICT if they try to complete their own runs. " +
			"A late or repeated report changes nothing. " +
			"Completing a run frees its locks and fires upstream triggers.",
		done: answers[view.Run]("The run as it now stands."),
	}, {
		method: http.MethodPost, path: "/v1/report/upload", step: "report", handle: withBody(s.signUpload),
		id: "signUpload", summary: "Get a short-lived URL at which to store an artifact of the calling run",
		body: reflect.TypeFor[file](), done: answers[upload]("PUT the file there, with these headers."),
	}}
}
