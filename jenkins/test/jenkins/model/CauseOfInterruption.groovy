package jenkins.model

/** Stands in for why a step was interrupted. */
class CauseOfInterruption implements Serializable {
    String shortDescription
}
