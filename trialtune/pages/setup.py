"""Creating the first administrator of a new installation."""

from django import forms
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from clinic import web
from clinic.actions.accounts import create_first_administrator
from clinic.errors import RefusedError
from clinic.models import User
from trialtune.pages.sign_in import NewPasswordForm


def setup_code() -> str:
    """Shown in the terminal, so that whoever reaches the port first cannot take over."""
    return salted_hmac("first administrator", "", algorithm="sha256").hexdigest()[:24]


def setup_link() -> str:
    return web.public_url(f"{reverse('setup')}?code={setup_code()}")


class SetupForm(NewPasswordForm):
    code = forms.CharField(
        label="Set-up code", help_text="The end of the link that was printed in the terminal."
    )
    name = forms.CharField(label="Full name", max_length=150)
    username = forms.CharField(max_length=150)
    email = forms.EmailField(label="E-mail address", required=False)

    field_order = ["code", "name", "username", "email"]


@login_not_required
def setup(request: HttpRequest) -> HttpResponse:
    if User.objects.exists():
        return redirect("sign_in")

    def create(code: str, **account: str) -> None:
        if not constant_time_compare(code, setup_code()):
            raise RefusedError("That is not the set-up code from the terminal.")
        create_first_administrator(**account)

    return web.form_page(
        request,
        SetupForm(**web.posted(request), initial={"code": request.GET.get("code")}),
        create,
        title="Create the first administrator",
        back=reverse("sign_in"),
        button="Create account",
        done="Your account is ready. Sign in to start.",
        no_cancel=True,
    )


urlpatterns = [path("setup/", setup, name="setup")]
