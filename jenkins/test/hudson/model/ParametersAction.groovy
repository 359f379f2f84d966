package hudson.model

/** Stands in for a build's parameters. */
class ParametersAction {
    Map values

    def getParameter(String name) {
        return values.containsKey(name) ? new Expando(getValue: { -> values[name] }) : null
    }
}
