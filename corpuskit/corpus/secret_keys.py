"""The formats of API keys and access tokens that their issuers mark with a prefix."""

# Valid in both Python's and polars' regex syntax, so it has no lookaround.
SECRET_KEY_PATTERN = "|".join(
    [
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",  # AWS
        r"AIza[A-Za-z0-9_-]{35}|ya29\.[A-Za-z0-9_-]{20,}",  # Google
        r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}|glpat-[A-Za-z0-9_-]{20,}",
        r"(?:hf|npm|gsk)_[A-Za-z0-9]{20,}|pypi-AgE[A-Za-z0-9_-]{20,}",
        r"sk-(?:(?:proj|ant|svcacct|admin|or|live|test)-[A-Za-z0-9_-]{20,}|[A-Za-z0-9]{20,})",  # OpenAI, Anthropic
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",  # Stripe
        r"xox[abeprs]-[A-Za-z0-9-]{10,}",  # Slack
        r"SG\.[A-Za-z0-9_-]{16,}\.[A-Za-z0-9_-]{16,}",  # SendGrid
        r"(?:bot)?[0-9]{8,10}:AA[A-Za-z0-9_-]{33}",  # Telegram
        r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",  # JSON Web Token
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?: ?[A-Za-z0-9+/=]{16,})*",  # PEM
    ]
)
