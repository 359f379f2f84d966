//go:build kube

package charttest

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/varroa-fleet/recorder/internal/object/jenkinsrbac"
)

// exampleCell is the rendered cell. No Jenkins runs in these tests, so what is meant for it is checked by reading.
type exampleCell struct {
	release
	pod           corev1.PodSpec
	mite, jenkins corev1.Container
}

func renderCell(t *testing.T, flags ...string) exampleCell {
	r := render(t, append(flags, "--set", "exampleCell.enabled=true")...)
	pod := one[workload](r, "StatefulSet", "cell-a").pod(0).Spec
	return exampleCell{r, pod, pod.InitContainers[0], pod.Containers[0]}
}

func (c exampleCell) env(name string) string {
	if i := slices.IndexFunc(c.jenkins.Env, func(v corev1.EnvVar) bool { return v.Name == name }); i >= 0 {
		return c.jenkins.Env[i].Value
	}
	return ""
}

func (c exampleCell) miteFlag(name string) string {
	for _, arg := range c.mite.Args {
		if value, found := strings.CutPrefix(arg, name+"="); found {
			return value
		}
	}
	c.t.Fatalf("the mite has no %s", name)
	return ""
}

// volume returns the one that is mounted at a directory of a container.
func (c exampleCell) volume(container corev1.Container, dir string) corev1.Volume {
	for _, mount := range container.VolumeMounts {
		if mount.MountPath == dir {
			return c.pod.Volumes[slices.IndexFunc(c.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		}
	}
	c.t.Fatalf("%s has no volume at %s", container.Name, dir)
	return corev1.Volume{}
}

// shares reports whether a path in Jenkins is the file that a flag of the mite names.
func (c exampleCell) shares(file, flag string) bool {
	other := c.miteFlag(flag)
	return path.Base(file) == path.Base(other) &&
		c.volume(c.jenkins, path.Dir(file)).Name == c.volume(c.mite, path.Dir(other)).Name
}

func (c exampleCell) configMap(dir string) map[string]string {
	source := c.volume(c.jenkins, dir).ConfigMap
	if source == nil {
		c.t.Fatalf("%s is no ConfigMap", dir)
	}
	return one[corev1.ConfigMap](c.release, "ConfigMap", source.Name).Data
}

// settings returns each scalar of Jenkins's JCasC by its path. It fails if two files have a part in the same setting.
func (c exampleCell) settings() map[string]string {
	settings, owners := map[string]string{}, map[string]string{}
	for file := range strings.SplitSeq(c.env("CASC_JENKINS_CONFIG"), ",") {
		text := jenkinsrbac.New(nil, nil, c.miteFlag("--jenkins-user")).Config().YAML()
		if !c.shares(file, "--casc-file") {
			text = []byte(c.configMap(path.Dir(file))[path.Base(file)])
		}
		var categories map[string]map[string]any
		if must(c.t, yaml.UnmarshalStrict(text, &categories)); len(categories) == 0 {
			c.t.Fatalf("%s is empty or missing", file)
		}
		for category, keys := range categories {
			for key, value := range keys {
				name := category + "." + key
				if owners[name] != "" {
					c.t.Errorf("%s is in %s and in %s", name, owners[name], file)
				}
				owners[name] = file
				flatten(settings, name, value)
			}
		}
	}
	return settings
}

func flatten(into map[string]string, name string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for key, child := range v {
			flatten(into, name+"."+key, child)
		}
	case []any:
		for i, child := range v {
			flatten(into, fmt.Sprint(name, ".", i), child)
		}
	default:
		into[name] = fmt.Sprint(v)
	}
}

func TestTheExampleCellsJenkinsIsConfiguredSafely(t *testing.T) {
	t.Parallel()
	c := renderCell(t)
	const library = "unclassified.globalLibraries.libraries.0."
	settings := c.settings()
	for name, want := range map[string]string{
		"jenkins.numExecutors":                     "0",
		"jenkins.securityRealm.local.allowsSignup": "false",
		"jenkins.securityRealm.local.users.0.id":   "admin",
		"unclassified.location.url":                "http://cell-a.varroa.svc.cluster.local:8080/",
		library + "implicit":                       "true",
		library + "allowVersionOverride":           "false",
		library + "includeInChangesets":            "false",

		"jenkins.authorizationStrategy.roleBased.roles.global.0.name":      "varroa-admin",
		"security.queueItemAuthenticator.authenticators.0.global.strategy": "anonymousAuthorizationStrategy",
	} {
		if settings[name] != want {
			t.Errorf("%s is %q, want %q", name, settings[name], want)
		}
	}
	if !slices.Contains(strings.Fields(c.env("JAVA_OPTS")), "-Djenkins.install.runSetupWizard=false") {
		t.Error("the setup wizard would run")
	}
	if service := one[corev1.Service](c.release, "Service", "cell-a").Spec; service.Selector["varroa.dev/cell"] != "cell-a" ||
		service.Ports[0].Port != 8080 || service.Ports[0].TargetPort.StrVal != c.jenkins.Ports[0].Name {
		t.Errorf("the Jenkins URL leads to %+v", service)
	}

	custom := renderCell(t, "--values", "testdata/everything.yaml").settings()
	if custom["unclassified.location.url"] != "https://ci.example.com/" || custom[library+"defaultVersion"] != "1.10" {
		t.Errorf("the values gave %v", custom)
	}
}

func TestTheExampleCellsPathsAndSecretsLineUp(t *testing.T) {
	t.Parallel()
	c := renderCell(t)
	if !c.shares(c.env("VARROA_MITE_TOKEN_FILE"), "--token-file") ||
		!c.shares(c.env("VARROA_JENKINS_TOKEN_FILE"), "--jenkins-token-file") ||
		c.env("VARROA_JENKINS_USER") != c.miteFlag("--jenkins-user") {
		t.Error("Jenkins and the mite differ on a token or on the mite's user")
	}
	if slices.ContainsFunc(c.jenkins.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "tls" }) {
		t.Error("Jenkins can read the cell's key")
	}
	password := c.settings()["jenkins.securityRealm.local.users.0.password"]
	file := regexp.MustCompile(`\$\{readFile:(.*)/admin-password\}`).FindStringSubmatch(password)
	if file == nil || c.volume(c.jenkins, file[1]).Secret.SecretName != "cell-a-jenkins" {
		t.Errorf("the password is %s", password)
	}

	hooks := c.configMap("/var/jenkins_home/init.groovy.d")
	if names := slices.Sorted(maps.Keys(hooks)); !slices.Equal(names, []string{"builds.groovy", "mite-user.groovy"}) {
		t.Errorf("the hooks are %q", names)
	}
	for name, script := range hooks {
		if strings.TrimSpace(script) != strings.TrimSpace(read(t, "chart/files/cell/"+name)) {
			t.Errorf("%s was changed on its way into the ConfigMap", name)
		}
	}

	const plugins = "/usr/share/jenkins/ref/plugins"
	if installer := c.pod.InitContainers[1]; c.volume(installer, plugins).Name != c.volume(c.jenkins, plugins).Name {
		t.Error("Jenkins does not get the plugins")
	}
	if own := renderCell(t, "--set-json", "exampleCell.plugins=[]"); strings.Contains(toYAML(t, own.pod), plugins) {
		t.Error("a volume hides the image's own plugins")
	}
}
