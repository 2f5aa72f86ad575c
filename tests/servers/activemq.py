"""Debian's ActiveMQ Classic, with default policies except on queues named small.* and large.*."""

import subprocess
from pathlib import Path

from tests.servers.installing import NEEDS, install
from tests.servers.process import Daemon, free_port, write_certificates
from tests.servers.stomp_client import StompServer

HOME = Path("/usr/share/activemq")

CONFIG = """\
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans
         http://www.springframework.org/schema/beans/spring-beans.xsd
         http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" useJmx="false" schedulerSupport="true"
          dataDirectory="{folder}/data">
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue="small.&gt;" memoryLimit="64kb" producerFlowControl="true">
        <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
      </policyEntry>
      <!-- The cache of a long backlog would not fit this small heap. -->
      <policyEntry queue="large.&gt;" useCache="false"/>
    </policyEntries></policyMap></destinationPolicy>
    <plugins><simpleAuthenticationPlugin anonymousAccessAllowed="true"><users>
      <authenticationUser username="tester" password="opensesame" groups="users"/>
    </users></simpleAuthenticationPlugin></plugins>
    <sslContext><sslContext keyStore="file:{folder}/server.p12" keyStoreType="PKCS12"
                            keyStorePassword="opensesame"/></sslContext>
    <transportConnectors>
      <transportConnector uri="stomp://127.0.0.1:{port}?transport.tcpNoDelay=true"/>
      <transportConnector uri="stomp+ssl://127.0.0.1:{tls_port}?transport.tcpNoDelay=true"/>
      <transportConnector uri="{openwire_url}"/>
    </transportConnectors>
  </broker>
</beans>
"""


class Server(StompServer):
    variable = NEEDS["activemq"].variable
    dead_letters = "ActiveMQ.DLQ"
    java = ("java", "-XX:TieredStopAtLevel=1", "-cp", f"{HOME}/lib/*")
    """Runs a JMS client."""

    def __init__(self, folder):
        super().__init__(folder)
        self._openwire_port = free_port()

    @property
    def openwire_url(self):
        self._own("reach it from Java")
        return f"tcp://127.0.0.1:{self._openwire_port}"

    def destination(self, name):
        return {"destination": f"/queue/{name}"}

    subscription = destination

    def _launch(self):
        jar, config = HOME / "bin/activemq.jar", self.folder / "activemq.xml"
        if not config.exists():
            install("activemq")
            write_certificates(self.folder)
            export = "openssl pkcs12 -export -in server.pem -out server.p12 -passout pass:opensesame"
            subprocess.run(export.split(), cwd=self.folder, check=True)
            ports = {"port": self.port, "tls_port": self._tls_port, "openwire_url": self.openwire_url}
            config.write_text(CONFIG.format(folder=self.folder, **ports))
        folders = [f"-Dactivemq.{name}={self.folder}" for name in ("base", "conf", "data")]
        java = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-Dactivemq.home={HOME}"]
        command = [*java, *folders, "-jar", jar, "start", f"xbean:file:{config}"]
        return Daemon(command, self.folder / "server.log", cwd=self.folder)
