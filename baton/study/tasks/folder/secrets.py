"""Files that probably hold a secret, which a run would copy into its transcript and to servers."""

import re

_SETTINGS = r"(\.(json|ya?ml|toml|ini|cfg|conf|properties|txt|csv))?"
_NAME = re.compile(
    r".*\.(env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|gpg|ovpn|tfvars|tfstate|tfstate\.backup)"
    r"|id_(rsa|dsa|ecdsa|ed25519).*|htpasswd|kubeconfig|client_secret.*\.json"
    rf"|(.*[._-])?(secrets?|credentials?|passwords?|api[_-]?keys?|service[_-]account){_SETTINGS}",
    re.IGNORECASE,
)
# Only forms that their issuers fix, so that prose about keys is not mistaken for one.
_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----(\s|\\n)+([\w+/]{40}|Proc-Type|Version|Comment)"
    r"|(?<![\w-])((AKIA|ASIA)[A-Z0-9]{16}\b(?<!EXAMPLE)"  # AWS
    r"|(?=\S{0,60}\d)("  # Placeholders, such as sk-xxxx, have no digit.
    r"sk-(?=[\w-]{0,80}[A-Z])[\w-]{32}|sk-[0-9a-f]{32}|[sr]k_live_\w{24}"  # OpenAI's form; Stripe
    r"|gh[pousr]_\w{36}|github_pat_\w{40}|glpat-[\w-]{20}|xox[abprs]-[\w-]{24}|AIza[\w-]{35})"
    r"|hf_(?=[a-z]*[A-Z])(?=[A-Z]*[a-z])[A-Za-z]{34}\b)",
    re.ASCII,
)


def is_named_as_a_secret(name: str) -> bool:
    """Whether keys and passwords are usually kept under such a name."""
    return bool(_NAME.fullmatch(name))


def holds_a_key(text: str) -> bool:
    """Whether the text has a private key, or an access token of a well-known service."""
    return bool(_KEY.search(text))
