package object

import (
	"cmp"

	"github.com/varroa-fleet/recorder/internal/limits"
	pb "github.com/varroa-fleet/recorder/rpc/recorderv1"
)

// checkJenkinsRole accepts permissions that it does not know, since any plugin may add some.
func checkJenkinsRole(spec *pb.JenkinsRoleSpec) *FieldError {
	if _, known := pb.JenkinsRoleType_name[int32(spec.GetRoleType())]; !known {
		return flawed("spec.roleType", "it is unknown; the choices are Global, Item, Agent")
	}
	return names("spec.permissions", "permission", spec.GetPermissions())
}

func checkJenkinsRoleBinding(spec *pb.JenkinsRoleBindingSpec) *FieldError {
	return cmp.Or(
		line("spec.roleRef", "role", spec.GetRoleRef(), limits.Name),
		each("spec.subjects", spec.GetSubjects(), checkSubject),
		checkControllers("spec.controllerScope", spec.GetControllers()),
		checkJenkinsScope("spec.jenkinsScope", spec.GetJenkinsScope()),
	)
}

func checkJenkinsScope(path string, scope *pb.JenkinsScope) *FieldError {
	if _, known := pb.JenkinsScopeType_name[int32(scope.GetType())]; !known {
		return flawed(path+".type", "it is unknown; the choices are Global, Folder, Pattern")
	}
	if _, known := pb.Propagation_name[int32(scope.GetPropagate())]; !known {
		return flawed(path+".propagate", "it is unknown; the choices are None, Children, Subtree")
	}
	isFolder := scope.GetType() == pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_FOLDER
	isPattern := scope.GetType() == pb.JenkinsScopeType_JENKINS_SCOPE_TYPE_PATTERN
	// Passing over a stray field would grant more than its author meant.
	switch {
	case !isFolder && scope.GetFolder() != "":
		return flawed(path+".folder", "it needs type: Folder")
	case !isPattern && scope.GetPattern() != "":
		return flawed(path+".pattern", "it needs type: Pattern")
	case !isFolder && scope.GetPropagate() > pb.Propagation_PROPAGATION_NONE:
		return flawed(path+".propagate", "it needs type: Folder")
	case isFolder:
		return cmp.Or(line(path+".folder", "folder", scope.GetFolder(), limits.Path), at(path+".folder", limits.CheckJob(scope.GetFolder())))
	case isPattern:
		if flaw := line(path+".pattern", "pattern", scope.GetPattern(), limits.Path); flaw != nil {
			return flaw
		}
		if _, err := CompilePattern(scope.GetPattern()); err != nil {
			return flawed(path+".pattern", "%v", err)
		}
	}
	return nil
}
