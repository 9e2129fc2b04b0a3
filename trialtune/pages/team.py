"""A study's team: who holds which role, at which site."""

from functools import partial

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from clinic import web
from clinic.actions.accounts import grant_role, revoke_role
from clinic.forms import ReasonField
from clinic.models import Membership, Role, Site, Study, User
from clinic.permissions import ABILITIES, TABLE, May
from clinic.web import StaffRequest


class PersonField(forms.ModelChoiceField):
    def label_from_instance(self, user: User) -> str:
        return f"{user.name} ({user.username})"


class RoleForm(forms.Form):
    user = PersonField(
        User.objects.filter(is_active=True).order_by("name"),
        label="Person",
        to_field_name="public_id",
        empty_label="Choose…",
        help_text="An administrator invites those who have no account yet.",
    )
    role = forms.ChoiceField(choices=[("", "Choose…"), *Role.choices])
    site = forms.ModelChoiceField(
        Site.objects.none(), to_field_name="public_id", empty_label="All sites", required=False
    )
    on_call = forms.BooleanField(label="Receives safety alerts by e-mail", required=False)


class RevokeForm(forms.Form):
    reason = ReasonField()


@web.page(Study, May.OPEN_STUDY)
def team(request: StaffRequest, study: Study) -> HttpResponse:
    held = study.memberships.filter(active=True).select_related("user", "site")
    context = {
        "study": study,
        "members": held.order_by("user__name", "role", "pk"),
        "abilities": [
            (label, [text for may, text in ABILITIES.items() if may in TABLE[role]])
            for role, label in Role.choices
        ],
    }
    return render(request, "accounts/team.html", context)


@web.page(Study, May.MANAGE_TEAM)
def add_role(request: StaffRequest, study: Study) -> HttpResponse:
    form = RoleForm(**web.posted(request))
    form.fields["site"].queryset = study.sites.order_by("name")  # type: ignore[attr-defined]
    return web.form_page(
        request,
        form,
        partial(grant_role, actor=request.user, study=study),
        title="Give a role",
        intro="Someone with several roles can do what any of them allows, so a second role can "
        "unblind a coordinator. Give a role again to change who receives alerts.",
        back=web.url("team", study),
        button="Give role",
        about=study,
    )


@web.page(Membership, May.MANAGE_TEAM)
def end_role(request: StaffRequest, membership: Membership) -> HttpResponse:
    return web.form_page(
        request,
        RevokeForm(**web.posted(request)),
        partial(revoke_role, actor=request.user, membership=membership),
        title=f"End the role of {membership}",
        back=web.url("team", membership.study),
        button="End role",
        done="The role has ended.",
        about=membership.study,
    )


urlpatterns = [
    path("studies/<uuid:id>/team/", team, name="team"),
    path("studies/<uuid:id>/team/add/", add_role, name="add_role"),
    path("roles/<uuid:id>/end/", end_role, name="end_role"),
]
