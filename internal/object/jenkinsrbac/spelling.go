package jenkinsrbac

// PermissionID returns the one spelling under which a permission is compared: both Job/Read and
// hudson.model.Item.Read give the latter. One that is not known stays as it is. The recorder's
// state machine decides by this, so a permission that becomes known changes the stored format.
func PermissionID(text string) string {
	if p, ok := parsePermission(text); ok {
		return p.id()
	}
	return text
}
