"""The tick loop, an episode's spec, the inline engine and the watchdog."""
