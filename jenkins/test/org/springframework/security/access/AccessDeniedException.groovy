package org.springframework.security.access

/** What Jenkins throws for an item that a build may discover, but not read. */
class AccessDeniedException extends RuntimeException {}
