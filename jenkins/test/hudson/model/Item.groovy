package hudson.model

/** Stands in for a job or a folder. */
class Item {
    String fullName
}
