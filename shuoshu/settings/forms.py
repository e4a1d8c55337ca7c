"""The names that --form takes."""

from shuoshu.errors import SettingsError

FORM_NAMES = {
    "wujue": ("五绝", "五絕", "五言绝句", "五言絕句"),
    "qijue": ("七绝", "七絕", "七言绝句", "七言絕句"),
    "wulv": ("五律", "五言律诗", "五言律詩"),
    "qilv": ("七律", "七言律诗", "七言律詩"),
}
HELP = "wujue, qijue, wulv or qilv (五绝, 七绝, 五律, 七律)"


def settle_form(settings: object) -> None:
    """Replace any name of the form by its first."""
    if given := getattr(settings, "form"):  # noqa: B009 - Two classes have it.
        found = [name for name, others in FORM_NAMES.items() if given.lower() in (name, *others)]
        if not found:
            raise SettingsError(f"--form must be {HELP}, not {given}.")
        object.__setattr__(settings, "form", found[0])
