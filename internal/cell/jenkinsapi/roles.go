package jenkinsapi

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
)

// Role is one role of the role-strategy plugin. Its lists are sorted, since Jenkins's order changes when it restarts.
type Role struct {
	Section, Name string
	// Pattern and Subjects are JSON. Jenkins's JSON library sends a pattern such as [1] as a list.
	Pattern               string
	Permissions, Subjects []string
}

// Roles returns the roles in force, in a fixed order, with one request for each. Jenkins answers 403 to a user
// without Overall/SystemRead, and 404 if it has another strategy.
func (c *Client) Roles(ctx context.Context) ([]Role, error) {
	var roles []Role
	for _, section := range []string{"globalRoles", "projectRoles", "slaveRoles"} {
		var subjects map[string][]json.RawMessage
		if err := c.askStrategy(ctx, "getAllRoles", url.Values{"type": {section}}, &subjects); err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(subjects)) {
			var found struct {
				Pattern       json.RawMessage
				PermissionIDs map[string]bool
			}
			if err := c.askStrategy(ctx, "getRole", url.Values{"type": {section}, "roleName": {name}}, &found); err != nil {
				return nil, err
			}
			role := Role{Section: section, Name: name, Pattern: string(found.Pattern)}
			role.Permissions = slices.Sorted(maps.Keys(found.PermissionIDs))
			for _, subject := range subjects[name] {
				role.Subjects = append(role.Subjects, string(subject))
			}
			slices.Sort(role.Subjects)
			roles = append(roles, role)
		}
	}
	return roles, nil
}

// askStrategy takes {} for an answer, unlike get: that is a section with no roles.
func (c *Client) askStrategy(ctx context.Context, method string, query url.Values, answer any) error {
	return c.read(ctx, "/role-strategy/strategy/"+method+"?"+query.Encode(), func(data []byte) error {
		return json.Unmarshal(data, answer)
	})
}
