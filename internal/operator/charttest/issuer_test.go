//go:build kube

package charttest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"testing"
	"time"
)

// certificate is what the tests read of cert-manager's kind of that name.
type certificate struct {
	Spec struct {
		SecretName, CommonName string
		IsCA                   bool
		URIs, DNSNames, Usages []string
		Subject                struct{ Organizations []string }
	}
}

// issuer stands in for cert-manager.
type issuer struct {
	t    *testing.T
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
	pem  string
	// ips are added to each certificate with DNS names, since processes get those names as IPs.
	ips []net.IP
}

func newIssuer(t *testing.T, ips []string) *issuer {
	i := &issuer{t: t, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: "test authority"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}}
	for _, ip := range ips {
		i.ips = append(i.ips, net.ParseIP(ip))
	}
	i.key = i.newKey()
	i.pem = i.sign(i.cert, i.key)
	return i
}

// issue returns the files of a certificate's Secret.
func (i *issuer) issue(c certificate) map[string]string {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: c.Spec.CommonName, Organization: c.Spec.Subject.Organizations}}
	if template.DNSNames = c.Spec.DNSNames; len(template.DNSNames) > 0 {
		template.IPAddresses = i.ips
	}
	for _, text := range c.Spec.URIs {
		uri, err := url.Parse(text)
		must(i.t, err)
		template.URIs = append(template.URIs, uri)
	}
	for _, usage := range c.Spec.Usages {
		switch usage {
		case "digital signature":
			template.KeyUsage = x509.KeyUsageDigitalSignature
		case "client auth":
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageClientAuth)
		case "server auth":
			template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
		default:
			i.t.Fatalf("unknown usage %q", usage)
		}
	}
	key := i.newKey()
	der, err := x509.MarshalECPrivateKey(key)
	must(i.t, err)
	return map[string]string{
		"tls.crt": i.sign(template, key), "ca.crt": i.pem,
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})),
	}
}

func (i *issuer) newKey() *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(i.t, err)
	return key
}

func (i *issuer) sign(template *x509.Certificate, key *ecdsa.PrivateKey) string {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, i.cert, key.Public(), i.key)
	must(i.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
