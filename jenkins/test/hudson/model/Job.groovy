package hudson.model

/** Stands in for an item that has builds. */
class Job extends Item {}
