"""The networks and objectives of the published methods that emitprint is compared with."""
