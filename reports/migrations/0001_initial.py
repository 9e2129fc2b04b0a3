import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import clinic.models.published


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clinic", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("participants", models.JSONField(blank=True)),
                ("sites", models.JSONField(blank=True)),
                ("title", models.CharField(max_length=300)),
                ("cutoff", models.PositiveBigIntegerField()),
                ("cutoff_at", models.DateTimeField()),
                ("data_hash", models.CharField(max_length=64)),
                ("seed", models.PositiveIntegerField()),
                ("software", models.CharField(max_length=40)),
                ("with_wording", models.BooleanField(default=False)),
                ("summary", models.JSONField()),
                ("failed_sections", models.JSONField(blank=True, default=list)),
                ("identical", models.BooleanField(default=False)),
                ("made_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "participant",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reports",
                        to="clinic.participant",
                    ),
                ),
                (
                    "pdf",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.storedfile",
                    ),
                ),
                (
                    "repeats",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="reports.report",
                    ),
                ),
                (
                    "requested_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reports",
                        to="clinic.study",
                    ),
                ),
                (
                    "tables",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.storedfile",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
    ]
