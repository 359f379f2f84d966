openapi: 3.0.3
info:
  title: Varroa mite
  version: "1"
  description: |
    What a build calls on its cell's loopback address. Each call says which build makes it, in
    `Varroa-Run` or `Varroa-Build`, and acts as the tenant of that build's job.

    The status 202 means "not yet": send the same request again. A body is read as JSON whatever
    its content type, and a field or query parameter that is not listed here is refused.
servers:
  - url: http://127.0.0.1:7480
security:
  - token: []
paths:
  /v1/build:
    parameters: &caller
      - $ref: "#/components/parameters/CallerRun"
      - $ref: "#/components/parameters/CallerBuild"
    post:
      operationId: build
      summary: Start a build, and wait for it
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [requestId, job]
              properties:
                requestId: {$ref: "#/components/schemas/RequestId"}
                tenant: {$ref: "#/components/schemas/Tenant"}
                job: {type: string, description: The job's path within that tenant.}
                params:
                  type: object
                  description: At most 256, of 64 KiB in all. The build gets each value as text.
                  additionalProperties:
                    oneOf: [{type: string}, {type: number}, {type: boolean}]
                waitMs: {$ref: "#/components/schemas/WaitMs"}
      responses:
        "200":
          description: The run is completed or interrupted. Its result says whether it succeeded.
          content: &run
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
        "202":
          description: The run is accepted, and has not ended.
          content: *run
        default: &failure {$ref: "#/components/responses/Failure"}
  /v1/last-successful:
    parameters: *caller
    get:
      operationId: lastSuccessful
      summary: Read a job's last successful run
      parameters:
        - {name: tenant, in: query, schema: {$ref: "#/components/schemas/Tenant"}}
        - {name: job, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The run, or null if the job has never succeeded.
          content:
            application/json:
              schema:
                nullable: true
                allOf: [{$ref: "#/components/schemas/Run"}]
        default: *failure
  /v1/runs/{run}:
    parameters: &callerAndRun
      - $ref: "#/components/parameters/CallerRun"
      - $ref: "#/components/parameters/CallerBuild"
      - {name: run, in: path, required: true, schema: {type: string}}
    get:
      operationId: refresh
      summary: Read a run
      parameters:
        - name: waitMs
          in: query
          description: Hold the answer until the run ends, for at most this long and within the budget.
          schema: {type: integer, minimum: 0, default: 0}
      responses:
        "200":
          description: The run as it stands.
          content: *run
        default: *failure
  /v1/runs/{run}/artifact:
    parameters: *callerAndRun
    get:
      operationId: signDownload
      summary: Get a short-lived URL of an artifact
      parameters:
        - {name: path, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: Fetch the URL, verify size and SHA-256, and keep the URL out of logs.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [path, size, sha256, url, expiresAt]
                properties:
                  path: {type: string}
                  size: {type: integer, format: int64}
                  sha256: {type: string}
                  url: {type: string}
                  expiresAt: {type: string, format: date-time}
        default: *failure
  /v1/runs/{run}/copy:
    parameters: *callerAndRun
    post:
      operationId: copyArtifact
      summary: Have the mite copy an artifact
      description: Only with `--driver exec`. A copy that no one asks about for a minute is dropped.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [path, dir]
              properties:
                path: {type: string, description: The artifact's path in its run.}
                dir: {type: string, description: An absolute folder that the copy cannot leave.}
                target: {type: string, description: "A file or a folder within dir. The default is the artifact's path."}
                waitMs: {$ref: "#/components/schemas/WaitMs"}
      responses:
        "200":
          description: The file is whole and verified.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [state, path]
                properties:
                  state: {type: string, enum: [copied]}
                  path: {type: string, description: The file's absolute path.}
        "202":
          description: The copy goes on.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [state]
                properties:
                  state: {type: string, enum: [copying]}
        default: *failure
  /v1/lock:
    parameters: *caller
    post:
      operationId: lock
      summary: Take a lock, or wait in its queue
      description: |
        Whatever the outcome, and after none, end with `/v1/lock/release`: a refusal can answer a
        request that already has a hold or a wait.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [requestId, name]
              properties:
                requestId: {$ref: "#/components/schemas/RequestId"}
                name: {type: string, description: "The bare name, with no slash."}
                tenant: {$ref: "#/components/schemas/Tenant"}
                also:
                  type: array
                  description: More locks, granted all together under one token. Their tenant defaults to the first lock's.
                  maxItems: 15
                  items:
                    type: object
                    additionalProperties: false
                    required: [name]
                    properties:
                      name: {type: string}
                      tenant: {type: string}
                shared: {type: boolean, description: Hold it together with other shared holders.}
                limit: {type: integer, minimum: 0, maximum: 1000, description: Hold it as one of at most this many.}
                priority: {type: integer, format: int32, description: A higher priority passes the waiters of a lower one.}
                note: {type: string, description: "One line for people, of at most 512 bytes."}
                within:
                  type: array
                  description: The caller's holds that this one runs inside, for re-entry and deadlock checks.
                  maxItems: 64
                  items: {$ref: "#/components/schemas/Hold"}
                noQueue: {type: boolean, description: Answer TIMEOUT instead of waiting.}
                freeOnExpiry: {type: boolean, description: "Free the lock if the lease lapses, instead of leaving it releasing."}
                leaseMs: {type: integer, minimum: 1000, maximum: 86400000, default: 360000, description: The lease of the wait and of the hold.}
                waitMs: {$ref: "#/components/schemas/WaitMs"}
      responses:
        "200":
          description: The lock is held. Count the lease from when this request was sent.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [state, name, tenant, token, hold, leaseMs, reentered]
                properties:
                  state: {type: string, enum: [held]}
                  name: {type: string}
                  tenant: {type: string}
                  token: {type: integer, format: int64, description: "The fencing token, below 2^53."}
                  hold: {$ref: "#/components/schemas/Hold"}
                  leaseMs: {type: integer}
                  reentered: {type: boolean, description: The holds in `within` already had all the locks.}
        "202":
          description: The lock is NOT held. Ask again within the lease to keep the place.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [state, position, reason]
                properties:
                  state: {type: string, enum: [waiting]}
                  position: {type: integer, description: "From 1, or 0 while the recorder answers NOT_READY or THROTTLED."}
                  reason: {type: string, description: What is in the way.}
        default: *failure
  /v1/lock/renew:
    parameters: *caller
    post:
      operationId: renewLock
      summary: Extend a hold's lease
      description: Stop the work on any failure but UNAVAILABLE, NOT_READY and THROTTLED, and before the lease runs out.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Hold"}
      responses:
        "200":
          description: The lease runs at least this long from when the request was sent.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [leaseMs]
                properties:
                  leaseMs: {type: integer}
        default: *failure
  /v1/lock/release:
    parameters: *caller
    post:
      operationId: releaseLock
      summary: End the hold or the wait that a request has led to
      description: A repeat changes nothing, and the request's id is used up. After UNAVAILABLE the mite keeps trying for 10 minutes.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [requestId]
              properties:
                requestId: {$ref: "#/components/schemas/RequestId"}
      responses:
        "200":
          description: Nothing is left of the request.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [ending, reason]
                properties:
                  ending: {$ref: "#/components/schemas/Ending"}
                  reason: {type: string, description: "What a wait was waiting for, or else the ending in words."}
        default: *failure
  /v1/summary:
    parameters: *caller
    post:
      operationId: summary
      summary: Attach one line of text to the calling run
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [text]
              properties:
                requestId: {$ref: "#/components/schemas/RequestId"}
                text: {type: string, description: "Cut to one line of 512 bytes. The latest wins, and an empty one is ignored."}
      responses:
        "200":
          description: It is recorded.
          content:
            application/json:
              schema: {type: object, additionalProperties: false}
        default: *failure
  /v1/report:
    parameters: *caller
    post:
      operationId: report
      summary: Move the calling run forward
      description: |
        A driver does this for its builds. A late or repeated report changes nothing. Completing a
        run frees its locks and fires upstream triggers.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [state]
              properties:
                state: {type: string, enum: [queued, running, interrupted, completed]}
                result: {type: string, enum: [SUCCESS, UNSTABLE, FAILURE, ABORTED, NOT_BUILT], description: With completed.}
                reason: {type: string}
                url: {type: string}
                artifacts:
                  type: array
                  description: With completed. Upload each one first.
                  maxItems: 1000
                  items: {$ref: "#/components/schemas/Artifact"}
      responses:
        "200":
          description: The run as it now stands.
          content: *run
        default: *failure
  /v1/report/upload:
    parameters: *caller
    post:
      operationId: signUpload
      summary: Get a short-lived URL at which to store an artifact of the calling run
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Artifact"}
      responses:
        "200":
          description: PUT the file there, with these headers.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [url, headers, expiresAt]
                properties:
                  url: {type: string}
                  headers: {type: object, additionalProperties: {type: string}}
                  expiresAt: {type: string, format: date-time}
        default: *failure
  /healthz:
    get:
      operationId: health
      summary: See that the mite is up, whether or not the recorder is
      security: []
      responses:
        "200":
          description: It is up.
          content:
            text/plain:
              schema: {type: string}
  /openapi.yaml:
    get:
      operationId: describe
      summary: Read this document
      security: []
      responses:
        "200":
          description: This document.
          content:
            application/yaml: {}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The content of the mite's token file.
  parameters:
    CallerRun:
      name: Varroa-Run
      in: header
      description: The build's VARROA_RUN_ID. Alone, it must be a run of this cell. Beside Varroa-Build, it counts only if it is that job's.
      schema: {type: string}
    CallerBuild:
      name: Varroa-Build
      in: header
      description: |
        A build that may have no run yet, encoded as a form: `job` (its full name on the cell),
        `number`, `started` (milliseconds since 1970), and optionally `url` and `upstream` (a run id).
      example: job=payments%2Fdeploy&number=12&started=1767225600000
      schema: {type: string}
  responses:
    Failure:
      description: |
        400 INVALID_ARGUMENT, INVALID_NAME; 401 UNAUTHENTICATED; 403 CROSS_TENANT, FENCED, NOT_HOME,
        PERMISSION_DENIED; 404 NOT_FOUND; 500 INTERNAL; 409 any other refusal. After 429 THROTTLED
        and 503 NOT_READY or UNAVAILABLE, send the same request again.
      headers:
        Retry-After:
          description: With 429 and 503, in seconds.
          schema: {type: integer}
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            required: [error, code, message]
            properties:
              error: {type: string, pattern: "^[A-Za-z.]+: [A-Z_]+: ", description: "<step>: <code>: <text>"}
              code: {type: string, pattern: "^[A-Z_]+$"}
              message: {type: string, description: The text alone.}
              ending: {$ref: "#/components/schemas/Ending"}
  schemas:
    RequestId:
      type: string
      minLength: 1
      maxLength: 128
      description: Fixed before the first try, and unique within the calling run. Every repeat is the same request.
    Tenant:
      type: string
      description: The owner of the job or lock. The default is the caller's tenant; any other must export it.
    WaitMs:
      type: integer
      minimum: 0
      description: How long the answer may be held back. The default, and the most, is what fits the budgets (7,500 ms with theirs).
    Ending:
      type: string
      description: How a hold or a wait ended. After lapsed or displaced, a waiter may start again under a new requestId.
      enum: [released, withdrawn, lapsed, forced, run_ended, instance_gone, revoked, displaced, dropped]
    Hold:
      type: object
      description: What to renew, and to list in `within`. It names the first lock that no enclosing hold had.
      additionalProperties: false
      required: [name, token]
      properties:
        name: {type: string}
        tenant: {$ref: "#/components/schemas/Tenant"}
        token: {type: integer, format: int64}
    Artifact:
      type: object
      additionalProperties: false
      required: [path, size, sha256]
      properties:
        path: {type: string}
        size: {type: integer, format: int64, minimum: 0}
        sha256: {type: string, pattern: "^[0-9a-f]{64}$"}
    Run:
      type: object
      additionalProperties: false
      required: [runId, tenant, job, jobPath, buildNumber, state, result, startedAt, endedAt, url, artifacts, createdAt, cause]
      properties:
        runId: {type: string}
        tenant: {type: string}
        job: {type: string}
        jobPath: {type: string, description: "The tenant, a slash and the job."}
        buildNumber: {type: integer, format: int64}
        state: {type: string, enum: [pending, queued, running, completed, interrupted]}
        result:
          type: string
          nullable: true
          enum: [SUCCESS, UNSTABLE, FAILURE, ABORTED, NOT_BUILT, INTERRUPTED, TRIGGER_FAILED, null]
        reason: {type: string, description: Why it was interrupted or failed to start.}
        summary: {type: string}
        startedAt: {type: string, format: date-time, nullable: true}
        endedAt: {type: string, format: date-time, nullable: true}
        url: {type: string}
        artifacts:
          type: array
          items: {$ref: "#/components/schemas/Artifact"}
        createdAt: {type: string, format: date-time}
        cause: {type: string, enum: [trigger, upstream, recorded]}
        parameters: {type: object, additionalProperties: {type: string}, description: Left out for another tenant's run.}
        cell: {type: string}
        upstream:
          type: object
          description: The run that started it. If the caller may not read that run, only its tenant.
          additionalProperties: false
          required: [tenant]
          properties:
            tenant: {type: string}
            jobPath: {type: string}
            runId: {type: string}
            buildNumber: {type: integer, format: int64}
            state: {type: string}
            result: {type: string}
