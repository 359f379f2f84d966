// Package s3 has the tests that move artifacts through a real S3 server, SeaweedFS. They need
// the tag s3: run make test-s3.
package s3
