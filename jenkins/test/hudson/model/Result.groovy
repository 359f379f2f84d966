package hudson.model

/** Stands in for a build's result. */
enum Result {
    SUCCESS, UNSTABLE, FAILURE, NOT_BUILT, ABORTED

    static Result fromString(String name) { return values().find { it.name().equalsIgnoreCase(name) } ?: FAILURE }
}
