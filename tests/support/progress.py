class Silent:
    """A `Progress` that discards what training says."""

    def step(self, text, done=0, total=None):
        pass

    def notice(self, text):
        pass
