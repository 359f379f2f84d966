package dev.varroa

import com.cloudbees.groovy.cps.NonCPS

/** Checks a step's arguments, and turns them into plain values. A mistake is an IllegalArgumentException. */
class Options {
    /** Groovy passes a single null in place of the array. */
    @NonCPS
    static List listOf(Object[] arguments) {
        return arguments == null ? [null] : arguments.toList()
    }

    /** Gives each argument its name. Groovy puts the named ones first, as a map. The others take those in unnamed. */
    @NonCPS
    static Map named(List arguments, List<String> unnamed) {
        boolean hasMap = !arguments.isEmpty() && arguments[0] instanceof Map
        Map given = hasMap ? arguments[0].collectEntries { key, value -> [key.toString(), value] } : [:]
        List rest = arguments.drop(hasMap ? 1 : 0)
        if (rest.any { it instanceof Closure }) {
            throw new IllegalArgumentException('this step takes no block')
        }
        if (rest.size() > unnamed.size()) {
            throw new IllegalArgumentException("only '${unnamed.join("' and '")}' may be given without a name")
        }
        rest.eachWithIndex { value, int i ->
            if (given.containsKey(unnamed[i])) {
                throw new IllegalArgumentException("the option '${unnamed[i]}' is given twice")
            }
            given.put(unnamed[i], value)
        }
        return given
    }

    /** Kinds maps each name to the kind of its value; a "!" after the kind means that it is required. */
    @NonCPS
    static Map read(Map given, Map kinds) {
        Map plain = [:]
        given?.each { key, value ->
            String name = key.toString()
            if (!kinds.containsKey(name)) {
                throw new IllegalArgumentException("there is no option '${name}'; the options are ${kinds.keySet().join(', ')}")
            }
            if (value != null) {
                plain[name] = convert(name, kinds[name] - '!', value)
            }
        }
        kinds.each { name, kind ->
            if (kind.endsWith('!') && !plain.containsKey(name)) {
                throw new IllegalArgumentException("the option '${name}' is required")
            }
        }
        return plain
    }

    /** Names the lock or the pool of some options, for a message. */
    @NonCPS
    static String label(Map options) {
        String owner = options.tenant ? options.tenant + '/' : ''
        return options.pool == null ? owner + options.name : 'pool ' + owner + options.pool
    }

    // Build parameters are text, so a flag or a number may come as text too.
    @NonCPS
    private static Object convert(String name, String kind, Object value) {
        String text = isScalar(value) ? value.toString() : ''
        // The mite reads a duration and a selector, and names what is wrong with them.
        if (kind in ['text', 'a duration', 'text or a map'] && (value instanceof CharSequence || value instanceof Number)) {
            return text
        }
        if (kind == 'a name' && (value instanceof CharSequence || value instanceof Number)) {
            // With white space around it, the name would be that of a second lock that looks the same.
            return text.replaceAll('(?U)\\A\\s+|\\s+\\z', '')
        }
        if (kind == 'true or false' && text in ['true', 'false']) {
            return text == 'true'
        }
        if (kind == 'an integer' && text.matches('-?[0-9]{1,10}')) {
            return Long.parseLong(text)
        }
        if (kind == 'a count from 1' && text.matches('[1-9][0-9]{0,8}')) {
            return Long.parseLong(text)
        }
        if (kind == 'a number of seconds' && text.matches('[0-9]{1,10}([.][0-9]+)?')) {
            return new BigDecimal(text)
        }
        if (kind == 'a map' && value instanceof Map) {
            return value.collectEntries { key, item -> [key.toString(), parameter(key, item)] }
        }
        if (kind == 'a list of parameters' && value instanceof List) {
            return value.collectEntries { coreParameter(it) }
        }
        if (kind == 'text or a map' && value instanceof Map) {
            return value.collect { key, item -> requirement(name, key, item) }.join(',')
        }
        if (kind == 'a list of locks' && value instanceof List) {
            return value.collect { read(it instanceof Map ? it : [name: it], [name: 'a name!', tenant: 'text']) }
        }
        throw new IllegalArgumentException("the option '${name}' takes ${kind}" + (isScalar(value) ? ", not '${text}'" : ''))
    }

    /** Writes one entry of a map as a selector's KEY=VALUE. Neither half may add a requirement, or change this one. */
    @NonCPS
    private static String requirement(String option, Object key, Object value) {
        if (!isScalar(key) || !isScalar(value) || "${key}${value}".find('[,=!]') != null) {
            throw new IllegalArgumentException(
                "in the option '${option}', the label '${key}' and its value must be text with none of , = !")
        }
        return "${key}=${value}".toString()
    }

    /**
     * Returns the name and the text of a parameter of Jenkins's build step. That comes as a symbol such as string(...),
     * as a map with $class, or as a ParameterValue. A password is refused, since a run's parameters are no secret.
     */
    @NonCPS
    private static List coreParameter(Object given) {
        String type
        Object fields
        if (given instanceof Map) {
            type = given.get('$class')
            fields = given
        } else if (given?.respondsTo('getSymbol')) {
            type = given.getSymbol()
            fields = given.getArguments()
        } else if (given?.respondsTo('getName') && given.respondsTo('getValue')) {
            type = given.getClass().getSimpleName()
            fields = given
        }
        if (fields?.name == null) {
            throw new IllegalArgumentException("each of the parameters needs a name, as in string(name: 'A', value: 'b')")
        }
        if (!type?.matches('string|text|booleanParam|(hudson[.]model[.])?(String|Text|Boolean)ParameterValue')) {
            throw new IllegalArgumentException("the job is built on another cell, which is sent only string, text and " +
                "booleanParam values, and the parameter '${fields.name}' is none of these")
        }
        return [fields.name.toString(), parameter(fields.name, fields.value)]
    }

    @NonCPS
    private static String parameter(Object name, Object value) {
        if (!isScalar(value)) {
            throw new IllegalArgumentException("the parameter '${name}' must be text, a number, true or false")
        }
        return value.toString()
    }

    @NonCPS
    private static boolean isScalar(Object value) {
        return value instanceof CharSequence || value instanceof Number || value instanceof Boolean
    }
}
