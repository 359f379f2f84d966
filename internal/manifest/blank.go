package manifest

import (
	"reflect"

	"go.yaml.in/yaml/v3"
)

const (
	forTheFleet   = "for the whole fleet, remove the scope field altogether"
	forAllCells   = "for every controller of the fleet, write allControllers: true as the whole scope"
	forAllJenkins = "for all of Jenkins, write jenkinsScope: {type: Global}"
	forNoLimit    = "for no limit, remove the field"
)

// narrowing lists, by struct, the fields whose absence is the widest choice, each with how to ask for that on
// purpose. A stored object cannot tell a blank field from an absent one, so a template that rendered to nothing
// would grant the most. Only the manifest shows the difference, and it is refused here.
var narrowing = map[reflect.Type]map[string]string{
	reflect.TypeFor[metadataInput]():         {"resourceVersion": "to replace whatever version is stored, remove the field"},
	reflect.TypeFor[varroaRoleBindingSpec](): {"scope": forTheFleet},
	reflect.TypeFor[bindingScope](): {
		"namespaces": forTheFleet, "controllerSelector": forAllCells, "tenants": forTheFleet,
	},
	reflect.TypeFor[tenantScope](): {
		"jobs":  "for all of the tenant's jobs, remove the field",
		"locks": "for all of the tenant's locks, remove the field",
	},
	reflect.TypeFor[labelSelector]():   {"matchLabels": forAllCells, "matchExpressions": forAllCells},
	reflect.TypeFor[jenkinsRoleSpec](): {"roleType": "for a global role, write roleType: Global"},
	reflect.TypeFor[jenkinsRoleBindingSpec](): {
		"controllerScope": "for the whole fleet, remove the field", "jenkinsScope": forAllJenkins,
	},
	reflect.TypeFor[controllerScope](): {"namespaces": forAllCells, "controllerSelector": forAllCells},
	reflect.TypeFor[jenkinsScope]():    {"type": forAllJenkins, "folder": forAllJenkins, "pattern": forAllJenkins},
	reflect.TypeFor[placementSpec]():   {"instance": "to admit any instance of the cell, remove the field"},
	reflect.TypeFor[policy](): {
		"modes": forNoLimit, "maxPriority": forNoLimit, "freeOnExpiry": forNoLimit, "warnAfter": forNoLimit, "maxHold": forNoLimit,
	},
	reflect.TypeFor[tenantSlot](): {
		"slots":   "for a cell that builds all of the tenant's jobs, write slots: 1",
		"slot":    "for the first slot, write slot: 0",
		"standby": "for a cell that builds, write standby: false",
	},
}

// checkNotBlank refuses a narrowing field of the struct owner that is given, and was decoded to nothing.
func checkNotBlank(owner reflect.Type, e entry, decoded reflect.Value) *parseError {
	widest, narrows := narrowing[owner][e.key]
	if !narrows || !isBlank(e.value, decoded) {
		return nil
	}
	return errorAt(e.line, "it is empty, which would set no limit; fill it in or, %s", widest).under(e.key)
}

func isBlank(n *yaml.Node, decoded reflect.Value) bool {
	if isNull(n) {
		return true
	}
	switch decoded = reflect.Indirect(decoded); decoded.Kind() {
	case reflect.Slice, reflect.Map, reflect.String:
		return decoded.Len() == 0
	case reflect.Struct:
		return decoded.IsZero()
	default:
		return false // 0 and false are values that someone wrote
	}
}
