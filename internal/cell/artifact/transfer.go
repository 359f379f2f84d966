package artifact

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/varroa-fleet/recorder/internal/limits"
	"github.com/varroa-fleet/recorder/internal/protocol/refusal"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// stall ends a transfer that moves no byte for this long. A slow one may take any time.
const stall = time.Minute

// A signed URL is valid at one address, and the bytes must arrive as they were stored.
var blobClient = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, IdleConnTimeout: time.Minute},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// StatusError is a refusal by the blob tier.
type StatusError struct {
	Status int
	// Detail is S3's code and message, if it gave them.
	Detail string
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("the blob tier answered %d %s", e.Status, http.StatusText(e.Status))
	if e.Detail != "" {
		text += " (" + e.Detail + ")"
	}
	return text
}

// code says what a download's refusal means. Only after UNAVAILABLE is a retry of any use.
// jenkins/resources/dev/varroa/copy-artifact.sh has the same rules.
func (e *StatusError) code() pb.Code {
	s3Code, message, _ := strings.Cut(e.Detail, ": ")
	switch {
	case e.Status >= 500, e.Status == http.StatusRequestTimeout, e.Status == http.StatusTooManyRequests:
		return pb.Code_CODE_UNAVAILABLE
	case strings.HasPrefix(message, "Request has expired"): // the URL has, and a retry gets a new one
		return pb.Code_CODE_UNAVAILABLE
	case s3Code == "InvalidAccessKeyId", s3Code == "SignatureDoesNotMatch":
		return pb.Code_CODE_NOT_CONFIGURED
	// S3 answers 403 for a missing object to keys that may not list the bucket.
	case e.Status == http.StatusNotFound, e.Status == http.StatusForbidden:
		return pb.Code_CODE_NOT_FOUND
	}
	return pb.Code_CODE_NOT_CONFIGURED
}

// refusal words a download's refusal for the caller who asked for the artifact.
func (e *StatusError) refusal(path string) *pb.Refusal {
	switch code := e.code(); code {
	case pb.Code_CODE_NOT_FOUND:
		return refusal.New(code, "the artifact %s has expired or was deleted, or the recorder's keys may not read it: %v", path, e)
	case pb.Code_CODE_NOT_CONFIGURED:
		return refusal.New(code, "cannot fetch the artifact %s; check the recorder's --blobs-* flags and keys: %v", path, e)
	default:
		return refusal.New(code, "cannot fetch the artifact %s: %v", path, e)
	}
}

// Upload sends an artifact's content to where the recorder has signed for it.
func Upload(ctx context.Context, signed *pb.SignUploadResponse, a *pb.Artifact, content io.Reader) error {
	t := begin(ctx)
	defer t.end()
	var body io.Reader = http.NoBody // any other empty body would be sent in chunks, which S3 refuses
	if a.Size > 0 {
		body = watched{&verified{io.LimitedReader{R: content, N: int64(a.Size)}, sha256.New(), a.Sha256}, t.stalled}
	}
	response, err := t.send(http.MethodPut, signed.Url, signed.Headers, body, int64(a.Size))
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// verified withholds the last bytes of content that is not the artifact's, so that the upload fails.
// Not every S3 server checks the checksum that the URL is signed for.
type verified struct {
	from io.LimitedReader
	hash hash.Hash
	want string
}

func (v *verified) Read(p []byte) (int, error) {
	n, err := v.from.Read(p)
	if v.hash.Write(p[:n]); v.from.N == 0 && hex.EncodeToString(v.hash.Sum(nil)) != v.want {
		return 0, errors.New("the file changed while it was being stored")
	}
	return n, err
}

// transfer is one request, which ends if it stalls.
type transfer struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	stalled *time.Timer
}

func begin(ctx context.Context) *transfer {
	t := &transfer{}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.stalled = time.AfterFunc(stall, func() { t.cancel(fmt.Errorf("the blob tier moved no data for %s", stall)) })
	return t
}

func (t *transfer) end() {
	t.stalled.Stop()
	t.cancel(nil)
}

func (t *transfer) send(method, address string, headers map[string]string, body io.Reader, size int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(t.ctx, method, address, body)
	if err != nil {
		return nil, t.explain(err)
	}
	request.ContentLength = size
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := blobClient.Do(request)
	if err != nil {
		return nil, t.explain(err)
	}
	if response.StatusCode == http.StatusOK {
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	refused := &StatusError{Status: response.StatusCode}
	var answer struct{ Code, Message string }
	if xml.NewDecoder(io.LimitReader(response.Body, 16<<10)).Decode(&answer) == nil && answer.Code != "" {
		refused.Detail = limits.OneLine(answer.Code+": "+answer.Message, 200)
	}
	return nil, refused
}

// explain drops the URL from an error: whoever read it in a log could use it.
func (t *transfer) explain(err error) error {
	if cause := context.Cause(t.ctx); cause != nil {
		return cause
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}

// watched puts off the stall with each read.
type watched struct {
	from    io.Reader
	stalled *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.stalled.Reset(stall)
	return w.from.Read(p)
}
