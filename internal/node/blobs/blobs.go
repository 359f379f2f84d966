// Package blobs signs the URLs of artifacts in S3. Signing is arithmetic: the recorder never
// connects to the blob tier, and no artifact passes through it.
package blobs

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
	"github.com/minio/minio-go/v7/pkg/signer"
	"github.com/spf13/pflag"

	"github.com/varroa-fleet/recorder/internal/manifest/plaintext"
)

// The modes of the blob tier.
const (
	ModeNone = "none"
	ModeS3   = "s3"
)

// Config says where artifacts are kept.
type Config struct {
	Mode, Endpoint, Bucket, Region, Prefix string
	// VirtualHost puts the bucket in the host name instead of the path.
	VirtualHost    bool
	CredentialsDir string
	URLLifetime    time.Duration
}

// Defaults returns the settings of a recorder with no blob tier.
func Defaults() Config {
	return Config{Mode: ModeNone, Region: "us-east-1", URLLifetime: 5 * time.Minute}
}

// AddFlags adds the --blobs-* flags.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Mode, "blobs-mode", c.Mode, "where artifacts are kept: none or s3 (recordStore.blobs.mode in the chart)")
	flags.StringVar(&c.Endpoint, "blobs-endpoint", "", "the `URL` of the S3 service, as mites and agents reach it")
	flags.StringVar(&c.Bucket, "blobs-bucket", "", "the `bucket` of artifacts")
	flags.StringVar(&c.Region, "blobs-region", c.Region, "the bucket's `region`")
	flags.StringVar(&c.Prefix, "blobs-prefix", "", "a `path` before every object's key")
	flags.BoolVar(&c.VirtualHost, "blobs-virtual-host", false, "put the bucket in the host name instead of the path")
	flags.StringVar(&c.CredentialsDir, "blobs-credentials-dir", "", "a `directory` with the files access-key and secret-key (default: the AWS_* variables)")
	flags.DurationVar(&c.URLLifetime, "blobs-url-lifetime", c.URLLifetime, "how long a signed URL can be used to start a transfer")
}

// Check says what is wrong with the settings, the credentials included.
func (c Config) Check() error {
	switch c.Mode {
	case ModeNone:
		if c.Endpoint != "" || c.Bucket != "" {
			return errors.New("--blobs-endpoint and --blobs-bucket need --blobs-mode s3")
		}
		return nil
	case ModeS3:
	default:
		return fmt.Errorf("--blobs-mode %q is neither none nor s3", c.Mode)
	}
	if _, err := c.endpoint(); err != nil {
		return err
	}
	if err := s3utils.CheckValidBucketNameStrict(c.Bucket); err != nil {
		return fmt.Errorf("--blobs-bucket %q: %w", c.Bucket, err)
	}
	if c.Region == "" {
		return errors.New("--blobs-region is empty")
	}
	if c.URLLifetime < time.Second || c.URLLifetime > time.Hour {
		return errors.New("--blobs-url-lifetime must be from 1s to 1h")
	}
	_, err := c.credentials()
	return err
}

func (c Config) endpoint() (*url.URL, error) {
	u, err := url.Parse(c.Endpoint)
	isWeb := err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
	if !isWeb || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" {
		return nil, errors.New("--blobs-endpoint must be a URL with a scheme, a host and nothing else, " +
			"such as https://s3.eu-west-1.amazonaws.com")
	}
	// Clients leave a default port out of the Host header, which is signed.
	u.Host = strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return u, nil
}

type credentials struct{ access, secret, session string }

// credentials reads the keys each time, so that rotating them takes no restart.
func (c Config) credentials() (credentials, error) {
	if c.CredentialsDir == "" {
		keys := credentials{os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), os.Getenv("AWS_SESSION_TOKEN")}
		if keys.access == "" || keys.secret == "" {
			return keys, errors.New("the S3 tier has no keys; give --blobs-credentials-dir, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
		}
		return keys, nil
	}
	access, accessErr := readKey(filepath.Join(c.CredentialsDir, "access-key"))
	secret, secretErr := readKey(filepath.Join(c.CredentialsDir, "secret-key"))
	return credentials{access: access, secret: secret}, errors.Join(accessErr, secretErr)
}

func readKey(file string) (string, error) {
	text, err := plaintext.ReadFile(file, 4096)
	if err != nil {
		return "", fmt.Errorf("read a key of the S3 tier: %w", err)
	}
	key := strings.TrimSpace(text)
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s must hold one key, in plain ASCII", file)
	}
	return key, nil
}

// Object names an artifact by its content, so that no path of a user's becomes part of a key.
type Object struct{ Tenant, Run, SHA256 string }

// Signed is a URL that anyone may use, with these headers, until it expires.
type Signed struct {
	URL     string
	Headers map[string]string
	Expires time.Time
}

// Download signs a GET. A browser saves its answer under the file's name, where it would otherwise
// show it, or name it by its checksum.
func (c Config) Download(ctx context.Context, o Object, file string) (Signed, error) {
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(file)})
	return c.sign(ctx, http.MethodGet, o, url.Values{"response-content-disposition": {disposition}}, nil)
}

// Upload signs a PUT with the checksum that the object's name promises. Not every server checks it,
// so readers verify what they get.
func (c Config) Upload(ctx context.Context, o Object) (Signed, error) {
	digest, err := hex.DecodeString(o.SHA256)
	if err != nil {
		return Signed{}, err
	}
	return c.sign(ctx, http.MethodPut, o, nil, map[string]string{"X-Amz-Checksum-Sha256": base64.StdEncoding.EncodeToString(digest)})
}

func (c Config) sign(ctx context.Context, method string, o Object, query url.Values, headers map[string]string) (Signed, error) {
	u, err := c.endpoint()
	if err != nil {
		return Signed{}, err
	}
	keys, err := c.credentials()
	if err != nil {
		return Signed{}, err
	}
	// A tenant's name may have slashes and dots, and must stay one part of the key.
	key := path.Join("/", c.Prefix, strings.ReplaceAll(url.QueryEscape(o.Tenant), ".", "%2E"), o.Run, o.SHA256)
	if u.Path = "/" + c.Bucket + key; c.VirtualHost {
		u.Host, u.Path = c.Bucket+"."+u.Host, key
	}
	u.RawPath, u.RawQuery = s3utils.EncodePath(u.Path), s3utils.QueryEncode(query)
	request, err := http.NewRequestWithContext(ctx, method, u.String(), nil)
	if err != nil {
		return Signed{}, err
	}
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	expires := time.Now().Truncate(time.Second).Add(c.URLLifetime.Truncate(time.Second))
	signed := signer.PreSignV4(*request, keys.access, keys.secret, keys.session, c.Region, int64(c.URLLifetime.Seconds()))
	return Signed{URL: signed.URL.String(), Headers: headers, Expires: expires}, nil
}
